"""The only interface through which the console, the API and the metrics reach the broker."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from stompbroker.config import Settings
from stompbroker.core.broker import Broker
from stompbroker.operations import names
from stompbroker.operations.actions import limits, simple, targets
from stompbroker.operations.archive import timeline
from stompbroker.operations.archive.criteria import Criteria
from stompbroker.operations.archive.jobs import Change
from stompbroker.operations.archive.search import Cursor, Search
from stompbroker.operations.archive.snapshots import (
    ArchiveCount,
    ArchiveInfo,
    ArchiveSelection,
    Filter,
    SearchPage,
    Timeline,
)
from stompbroker.operations.errors import Invalid
from stompbroker.operations.inspect import (
    census,
    exchanges,
    lists,
    messages,
    schedules,
    why_waiting,
)
from stompbroker.operations.inspect.messages import Lookup
from stompbroker.operations.inspect.paging import Query, check_limit
from stompbroker.operations.snapshots import (
    Action,
    BindingInfo,
    BrokerPoint,
    Census,
    Confirmation,
    ConnectionInfo,
    ConsumerInfo,
    ExchangeInfo,
    HeldMessage,
    Job,
    Listing,
    MessageDetail,
    MessageInfo,
    MessagePage,
    NamedQueueInfo,
    NewAddress,
    Overview,
    Point,
    PrefetchCap,
    QueueDetail,
    QueueInfo,
    ScheduleInfo,
    SchedulePage,
    Selection,
    TopicInfo,
    WarningInfo,
    Why,
)
from stompbroker.operations.state import OperationsState
from stompbroker.operations.thread_call import Answer, Post, ThreadCaller, Work
from stompbroker.operations.transfer import importing
from stompbroker.operations.transfer.records import ExportPage, Imported, Record
from stompbroker.operations.transfer.uploads import Uploads

Value = TypeVar("Value")

PAGE = 100
# A search spends this many seconds looking for a match after a full page. If it has not reached
# the end of the queue by then, the page gets a `next` cursor.
LOOK_AHEAD = 0.05


class Operations:
    """`attach`, `reconfigure` and `detach` are for the broker's thread. All else is for others.

    `call` runs a function on the broker's thread. Pass `reactor.callFromThread`, and detach before
    the reactor stops: that releases every waiting thread with `Unavailable`.

    Any method may raise an `OperationError`. Lists take `search` (part of the text, or an address),
    `sort` (a field, after `-` for descending), `after` (a page's `next`) and `limit` (1 to 1000).
    An `actor` is the user to name in the log.
    """

    def __init__(self, settings: Settings, call: Post) -> None:
        self._settings = settings
        self._caller: ThreadCaller[OperationsState] = ThreadCaller(call)
        self._uploads = Uploads()

    def attach(self, broker: Broker) -> None:
        self.detach()
        self._caller.open(OperationsState(broker))

    def reconfigure(self, settings: Settings) -> None:
        self._settings = settings

    def detach(self) -> None:
        if (state := self._caller.target) is not None:
            state.close()
        self._caller.close()

    @property
    def serving(self) -> bool:
        """This is false on a standby. Reading it does not wait for the broker's thread."""
        return self._caller.target is not None

    def _ask(self, work: Callable[[OperationsState, Answer[Value]], None]) -> Value:
        def run(state: OperationsState, answer: Answer[Value]) -> None:
            try:
                work(state, answer)
            finally:
                state.broker.agenda.advance()

        return self._caller.ask(run)

    def _get(self, view: Callable[[OperationsState], Value]) -> Value:
        def work(state: OperationsState, answer: Answer[Value]) -> None:
            answer.give(view(state))

        return self._ask(work)

    def _compute(self, work: Callable[[OperationsState], Work[Value]]) -> Value:
        """For what takes longer the more there is. The agenda runs it between other tasks."""

        def start(state: OperationsState, answer: Answer[Value]) -> None:
            answer.follow(state.broker.agenda, work(state))

        return self._ask(start)

    # The broker

    def overview(self) -> Overview:
        return self._compute(lambda state: state.describer.overview())

    def history(self) -> tuple[BrokerPoint, ...]:
        """The last hour, oldest first, five seconds apart."""
        return self._compute(lambda state: state.history.broker_history())

    def warnings(
        self, *, queue: str | None = None, after: str | None = None, limit: int = PAGE
    ) -> Listing[WarningInfo]:
        """List the active warnings, the most serious kinds first."""
        query = Query("", "kind", after, limit)
        return self._get(lambda state: lists.warnings(state.describer, query, queue))

    def causes(self, *, after: str | None = None, limit: int = PAGE) -> Listing[WarningInfo]:
        """As `warnings`, but `limit` counts causes, and each names only a few of its queues."""
        query = Query("", "kind", after, limit)
        return self._get(lambda state: lists.causes(state.describer, query))

    def census(self) -> Census:
        return self._compute(lambda state: census.census(state.describer))

    # Destinations

    def queues(
        self,
        *,
        search: str = "",
        sort: str = "name",
        topic: str | None = None,
        after: str | None = None,
        limit: int = PAGE,
    ) -> Listing[QueueInfo]:
        """List the queues of every kind, or only those that `topic` feeds.

        Sorts by name, kind, ready, in_flight, delayed, consumers, oldest_seconds, in_rate,
        out_rate, warnings, or trouble (its gravest warning, and then its depth).
        """
        query = Query(search, sort, after, limit)
        return self._compute(lambda state: lists.queues(state.describer, query, topic))

    def queue(self, name: str) -> QueueDetail:
        """This starts any scan that its counts need. Call again for counts marked incomplete."""
        return self._compute(lambda state: state.describer.queue_detail(state.queue(name)))

    def queue_history(self, name: str) -> tuple[Point, ...]:
        """The last hour, oldest first, ten seconds apart."""
        return self._compute(lambda state: state.history.queue_history(state.queue(name)))

    def topics(
        self, *, search: str = "", sort: str = "name", after: str | None = None, limit: int = PAGE
    ) -> Listing[TopicInfo]:
        """Sorts by name, subscribers, queues, in_rate, enqueued, dropped or warnings."""
        query = Query(search, sort, after, limit)
        return self._compute(lambda state: lists.topics(state.describer, query))

    def topic(self, name: str) -> TopicInfo:
        return self._get(lambda state: state.describer.topic(names.find_topic(state.broker, name)))

    # Exchanges

    def exchanges(
        self, *, search: str = "", sort: str = "name", after: str | None = None, limit: int = PAGE
    ) -> Listing[ExchangeInfo]:
        """Sorts by name, type, bindings or unrouted."""
        query = Query(search, sort, after, limit)
        return self._compute(lambda state: exchanges.exchanges(state.broker, query))

    def bindings(
        self,
        *,
        exchange: str | None = None,
        queue: str | None = None,
        search: str = "",
        sort: str = "exchange",
        after: str | None = None,
        limit: int = PAGE,
    ) -> Listing[BindingInfo]:
        """Sorts by exchange, key or queue."""
        query = Query(search, sort, after, limit)
        return self._compute(lambda state: exchanges.bindings(state.broker, query, exchange, queue))

    def named_queues(
        self, *, search: str = "", sort: str = "name", after: str | None = None, limit: int = PAGE
    ) -> Listing[NamedQueueInfo]:
        """Sorts by name, bindings, ready or consumers."""
        query = Query(search, sort, after, limit)
        return self._compute(lambda state: exchanges.named_queues(state.broker, query))

    # Clients

    def consumers(
        self,
        *,
        search: str = "",
        sort: str = "destination",
        queue: str | None = None,
        topic: str | None = None,
        connection: str | None = None,
        after: str | None = None,
        limit: int = PAGE,
    ) -> Listing[ConsumerInfo]:
        """Searches id, destination, selector, peer, client-id and user.

        Sorts by id, destination, buffered, buffered_bytes, oldest_unacked_seconds, rate,
        time_to_ack_seconds or empty_pulls.
        """
        query = Query(search, sort, after, limit)
        return self._compute(
            lambda state: lists.consumers(state.describer, query, queue, topic, connection)
        )

    def consumer(self, identifier: str) -> ConsumerInfo:
        return self._compute(
            lambda state: state.describer.consumer(names.find_consumer(state.broker, identifier))
        )

    def held(
        self, consumer: str, *, after: str | None = None, limit: int = PAGE
    ) -> Listing[HeldMessage]:
        """What a consumer has not acknowledged, oldest first."""
        query = Query("", "delivered_at", after, limit)
        return self._compute(lambda state: lists.held(state.describer, query, consumer))

    def connections(
        self, *, search: str = "", sort: str = "id", after: str | None = None, limit: int = PAGE
    ) -> Listing[ConnectionInfo]:
        """Searches id, peer, client-id and user.

        Sorts by id, peer, connected_at, subscriptions, buffered, sent or in_rate.
        """
        query = Query(search, sort, after, limit)
        return self._compute(lambda state: lists.connections(state.describer, query))

    def connection(self, identifier: str) -> ConnectionInfo:
        return self._compute(
            lambda state: state.describer.connection(
                names.find_connection(state.broker, identifier)
            )
        )

    # Messages

    def messages(
        self,
        queue: str,
        *,
        selector: str = "",
        state: str | None = None,
        after: str | None = None,
        limit: int = PAGE,
        patience: float = 0.1,
    ) -> MessagePage:
        """List ready and in-flight messages in delivery order, and then the delayed ones.

        A search gives up after `patience` seconds, and returns a cursor to continue from.
        """
        check_limit(limit)
        wanted = messages.parse_selector(selector, self._settings.limits)
        search = messages.Search(queue, wanted, state, after, limit)
        deadline = time.monotonic() + patience

        def step() -> tuple[MessageInfo, ...]:
            return self._compute(lambda state: search.step(state.broker))

        items = step()
        while not search.finished and time.monotonic() < deadline:
            if search.full:
                deadline = min(deadline, time.monotonic() + LOOK_AHEAD)
            items += step()
        return MessagePage(items, search.next, search.finished or search.full)

    def message(self, queue: str, message_id: str, key: str | None = None) -> MessageDetail:
        """Without its `MessageInfo.key`, or if it has moved since, this scans the queue."""
        return self._look_up(Lookup(queue, message_id, key, messages.detail))

    def body(self, queue: str, message_id: str, key: str | None = None) -> bytes:
        """Return the whole body, for a download."""
        return self._look_up(Lookup(queue, message_id, key, messages.whole_body))

    def why(self, queue: str, message_id: str, key: str | None = None) -> Why:
        """Why a message waits: a verdict for each consumer."""
        return self._look_up(Lookup(queue, message_id, key, why_waiting.answer))

    def _look_up(self, lookup: Lookup[Value]) -> Value:
        return self._ask(lambda state, answer: lookup.start(state.broker, answer))

    def schedules(
        self,
        *,
        destination: str | None = None,
        after: str | None = None,
        limit: int = PAGE,
        patience: float = 0.08,
    ) -> SchedulePage:
        """List those that recur and then the others, giving up as `messages` does."""
        check_limit(limit)
        return self._compute(
            lambda state: state.schedules.page(destination, after, limit, patience)
        )

    def schedule(self, identifier: str, queue: str = "", key: str | None = None) -> ScheduleInfo:
        return self._compute(lambda state: schedules.find(state.broker, identifier, queue, key))

    def new_addresses(self, text: str) -> tuple[NewAddress, ...]:
        """The queues and topics that a send or a move to this text would make."""
        new = self._get(lambda state: targets.new_addresses(state.broker, text))
        others = self._get(lambda state: targets.all_addresses(state.broker)) if new else []
        return targets.with_nearest(new, others)

    # Actions. Each returns once what it changed is committed.

    def send(
        self, destination: str, headers: Mapping[str, str], body: bytes, actor: str
    ) -> str | None:
        """Publish as a client's SEND would. Return the message-id, or None for a duplicate."""
        return self._ask(
            lambda state, answer: simple.send(
                state.broker, destination, headers, body, actor, answer
            )
        )

    def set_paused(self, queue: str, paused: bool, actor: str) -> QueueInfo:
        return self._ask(
            lambda state, answer: simple.pause(state.describer, queue, paused, actor, answer)
        )

    def limit(self, queue: str, cap: PrefetchCap, actor: str) -> QueueInfo:
        """Override the policy `max_prefetch`, or with None go back to it. Nothing is recalled."""
        return self._ask(
            lambda state, answer: limits.limit(state.describer, queue, cap, actor, answer)
        )

    def delete_queue(self, queue: str, actor: str) -> int:
        """Return how many messages were deleted. Consumers stay subscribed to an empty queue."""
        return self._ask(
            lambda state, answer: simple.delete_queue(state.broker, queue, actor, answer)
        )

    def disconnect(self, connection: str, actor: str) -> int:
        """Returns how many unacknowledged messages it held."""
        return self._ask(
            lambda state, answer: simple.disconnect(state.broker, connection, actor, answer)
        )

    def start(
        self, action: Action, queue: str, selection: Selection, actor: str, to: str | None = None
    ) -> Job:
        """Begin to count, purge (that is, delete), move or retry, and return at once.

        It covers the ready and delayed messages that are there now. `to` is for a move: a queue's
        name or address.
        """
        return self._get(lambda state: state.jobs.start(action, queue, selection, actor, to))

    def job(self, identifier: str, wait: float | None = 0) -> Job:
        """Return a job's progress when it ends, or after `wait` seconds unless that is None."""
        return self._ask(lambda state, answer: state.jobs.watch(identifier, wait, answer))

    def jobs(self, *, after: str | None = None, limit: int = PAGE) -> Listing[Job]:
        """The running and the latest purges, moves and retries, newest first."""
        return self._get(lambda state: state.jobs.recent(after, limit))

    def prepare(self, queue: str, selection: Selection, actor: str, named: int) -> Job:
        """Begin a count for `confirm`, which describes the first `named` of its messages."""
        return self._get(
            lambda state: state.jobs.start("count", queue, selection, actor, named=named)
        )

    def confirmation(self, count: str) -> Confirmation | Job:
        """What a count offers to confirm, or the job that has confirmed it."""
        return self._get(lambda state: state.jobs.confirmation(count))

    def confirm(self, count: str, action: Action, actor: str, to: str | None = None) -> Job:
        """Begin to act on exactly what a count found. Asked again, it gives the same job."""
        return self._get(lambda state: state.jobs.confirm(count, action, actor, to))

    def cancel_schedule(self, identifier: str, actor: str) -> ScheduleInfo:
        return self._compute(lambda state: simple.cancel_schedule(state.broker, identifier, actor))

    # Export and import

    def export(
        self, queue: str, *, selector: str = "", after: str | None = None, limit: int = PAGE
    ) -> ExportPage:
        """Whole messages, in the order of `messages`. A cursor works once."""
        check_limit(limit)
        wanted = messages.parse_selector(selector, self._settings.limits)
        return self._compute(
            lambda state: state.exports.page(state.queue(queue), wanted, after, limit)
        )

    def import_(self, queue: str, records: Sequence[Record], actor: str) -> Imported:
        """Add them up to the first that is refused."""
        sound, error = [], None
        try:
            for record in records:
                sound.append(importing.check(record, self._settings.limits))
        except Invalid as refusal:
            error = str(refusal)
        outcome: Imported = self._ask(
            lambda state, answer: importing.Import(queue, actor, answer).start(state.broker, sound)
        )
        return Imported(outcome.count, outcome.duplicates, outcome.error or error)

    def upload(self, upload: str | None, part: bytes) -> str:
        """Add to a body that `uploaded` will give once, or with None begin one."""
        return self._uploads.add(upload, part, self._settings.limits.max_body)

    def uploaded(self, upload: str) -> bytes:
        return self._uploads.take(upload)

    # Live and archived messages

    def search(
        self, wanted: Filter, *, after: str | None = None, limit: int = PAGE, patience: float = 0.1
    ) -> SearchPage:
        """List messages of all queues, newest first, giving up as `messages` does."""
        check_limit(limit)
        criteria, cursor = Criteria(wanted, self._settings.limits), Cursor.parse(after)
        return self._compute(
            lambda state: Search(state.broker, criteria, cursor, limit, patience).page()
        )

    def timeline(self, message_id: str) -> Timeline:
        return self._compute(lambda state: timeline.timeline(state.broker, message_id))

    def body_anywhere(self, message_id: str) -> bytes:
        return self._compute(lambda state: timeline.whole_body(state.broker, message_id))

    def archive(self) -> ArchiveInfo:
        return self._get(lambda state: state.reach.info())

    def count_archived(self, selection: ArchiveSelection, actor: str, named: int = 0) -> Job:
        """Begin a count for `confirm_archived`, which describes the first `named` messages."""
        return self._compute(lambda state: state.archive_jobs.count(selection, actor, named))

    def change_archived(
        self, change: Change, selection: ArchiveSelection, actor: str, to: str | None = None
    ) -> Job:
        """Begin to replay or erase what is in the archive now. `to` is as for a move."""
        return self._compute(lambda state: state.archive_jobs.start(change, selection, actor, to))

    def archived_confirmation(self, count: str, change: Change) -> ArchiveCount | Job:
        return self._get(lambda state: state.archive_jobs.confirmation(count, change))

    def confirm_archived(
        self,
        count: str,
        change: Change,
        actor: str,
        to: str | None = None,
        selection: ArchiveSelection | None = None,
    ) -> Job:
        """Like `confirm`. If a `selection` is given, it must be the count's."""
        return self._get(
            lambda state: state.archive_jobs.confirm(count, change, actor, to, selection)
        )
