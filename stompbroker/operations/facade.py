"""The one door to the broker for the console, the API and the metrics."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from stompbroker.config import Settings
from stompbroker.core.broker import Broker
from stompbroker.operations import names
from stompbroker.operations.actions import simple
from stompbroker.operations.inspect import lists, why_waiting
from stompbroker.operations.inspect import messages as browsing
from stompbroker.operations.inspect.paging import Query, check_limit
from stompbroker.operations.snapshots import (
    Action,
    BrokerPoint,
    Census,
    ConnectionInfo,
    ConsumerInfo,
    HeldMessage,
    Job,
    Listing,
    MessageDetail,
    MessageInfo,
    MessagePage,
    Overview,
    Point,
    QueueDetail,
    QueueInfo,
    Selection,
    TopicInfo,
    WarningInfo,
    Why,
)
from stompbroker.operations.state import Desk
from stompbroker.operations.thread_call import Answer, Bridge, Post

Value = TypeVar("Value")

PAGE = 100
# Seconds spent on whether anything follows a full page. If that is still open, there is a `next`.
LOOK_AHEAD = 0.05


class Operations:
    """`attach` and `detach` are for the broker's thread; all else is for other threads, and waits.

    `call` runs a function on the broker's thread. Pass `reactor.callFromThread`, and detach before
    the reactor stops: that releases every waiting thread with `Unavailable`.

    Any method may raise an `OperationError`. Lists take `search` (part of the text, in any letter
    case), `sort` (a field, after `-` for descending), `after` (a page's `next`) and `limit` (1 to
    1000). An `actor` is the user to name in the log.
    """

    def __init__(self, settings: Settings, call: Post) -> None:
        self._settings = settings
        self._bridge: Bridge[Desk] = Bridge(call)

    def attach(self, broker: Broker) -> None:
        self.detach()
        self._bridge.open(Desk(broker))

    def detach(self) -> None:
        if (desk := self._bridge.target) is not None:
            desk.close()
        self._bridge.close()

    @property
    def serving(self) -> bool:
        """False while standing by. It does not wait."""
        return self._bridge.target is not None

    def _ask(self, work: Callable[[Desk, Answer[Value]], None]) -> Value:
        def turn(desk: Desk, answer: Answer[Value]) -> None:
            try:
                work(desk, answer)
            finally:
                desk.broker.advance()

        return self._bridge.ask(turn)

    def _get(self, view: Callable[[Desk], Value]) -> Value:
        def work(desk: Desk, answer: Answer[Value]) -> None:
            answer.give(view(desk))

        return self._ask(work)

    # The broker

    def overview(self) -> Overview:
        return self._get(lambda desk: desk.views.overview())

    def history(self) -> tuple[BrokerPoint, ...]:
        """The last hour, oldest first, five seconds apart."""
        return self._get(lambda desk: desk.recorder.broker_history())

    def warnings(
        self, *, queue: str | None = None, after: str | None = None, limit: int = PAGE
    ) -> Listing[WarningInfo]:
        """The gravest kinds first."""
        query = Query("", "kind", after, limit)
        return self._get(lambda desk: lists.warnings(desk, query, queue))

    def census(self) -> Census:
        """All queues and topics, fetched in slices."""
        overview, queues, topics, warnings = self._get(lists.roll)
        return Census(
            overview,
            tuple(info for part in queues for info in self._get(part)),
            tuple(info for part in topics for info in self._get(part)),
            warnings,
        )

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
        """Of every kind, or those that a topic feeds.

        Sorts by name, kind, ready, in_flight, delayed, consumers, oldest_seconds, in_rate,
        out_rate or warnings.
        """
        query = Query(search, sort, after, limit)
        return self._get(lambda desk: lists.queues(desk, query, topic))

    def queue(self, name: str) -> QueueDetail:
        """Asking starts the counts that need a scan; ask again for those marked incomplete."""
        return self._get(lambda desk: desk.views.queue_detail(desk.queue(name)))

    def queue_history(self, name: str) -> tuple[Point, ...]:
        """The last hour, oldest first, ten seconds apart."""
        return self._get(lambda desk: desk.recorder.queue_history(desk.queue(name)))

    def topics(
        self, *, search: str = "", sort: str = "name", after: str | None = None, limit: int = PAGE
    ) -> Listing[TopicInfo]:
        """Sorts by name, subscribers, queues, in_rate, enqueued, dropped or warnings."""
        query = Query(search, sort, after, limit)
        return self._get(lambda desk: lists.topics(desk, query))

    def topic(self, name: str) -> TopicInfo:
        return self._get(lambda desk: desk.views.topic(names.find_topic(desk.broker, name)))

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
        return self._get(lambda desk: lists.consumers(desk, query, queue, topic, connection))

    def consumer(self, identifier: str) -> ConsumerInfo:
        return self._get(
            lambda desk: desk.views.consumer(names.find_consumer(desk.broker, identifier))
        )

    def held(
        self, consumer: str, *, after: str | None = None, limit: int = PAGE
    ) -> Listing[HeldMessage]:
        """What a consumer has not acknowledged, oldest first."""
        query = Query("", "delivered_at", after, limit)
        return self._get(lambda desk: lists.held(desk, query, consumer))

    def connections(
        self, *, search: str = "", sort: str = "id", after: str | None = None, limit: int = PAGE
    ) -> Listing[ConnectionInfo]:
        """Searches id, peer, client-id and user.

        Sorts by id, peer, connected_at, subscriptions, buffered, sent or in_rate.
        """
        query = Query(search, sort, after, limit)
        return self._get(lambda desk: lists.connections(desk, query))

    def connection(self, identifier: str) -> ConnectionInfo:
        return self._get(
            lambda desk: desk.views.connection(names.find_client(desk.broker, identifier))
        )

    # Messages

    def messages(
        self,
        queue: str,
        *,
        selector: str = "",
        after: str | None = None,
        limit: int = PAGE,
        patience: float = 0.1,
    ) -> MessagePage:
        """In delivery order, those in flight too, and then the delayed ones.

        A search gives up after `patience` seconds, and says where to go on.
        """
        check_limit(limit)
        wanted = browsing.parse_selector(selector, self._settings.limits)
        search = browsing.Search(queue, wanted, after, limit)
        deadline = time.monotonic() + patience
        items: tuple[MessageInfo, ...] = self._ask(search.step)
        while not search.finished and time.monotonic() < deadline:
            if search.full:
                deadline = min(deadline, time.monotonic() + LOOK_AHEAD)
            items += self._ask(search.step)
        return MessagePage(items, search.next, search.finished or search.full)

    def message(self, queue: str, message_id: str, key: str | None = None) -> MessageDetail:
        """Without its `MessageInfo.key`, or if it has moved since, this scans the queue."""
        return self._ask(browsing.Lookup(queue, message_id, key, browsing.detail))

    def body(self, queue: str, message_id: str, key: str | None = None) -> bytes:
        """All of it, for a download."""
        return self._ask(browsing.Lookup(queue, message_id, key, browsing.whole_body))

    def why(self, queue: str, message_id: str, key: str | None = None) -> Why:
        """Why a message waits: a verdict for each consumer."""
        return self._ask(browsing.Lookup(queue, message_id, key, why_waiting.answer))

    # Actions. Each returns once what it changed is committed.

    def send(self, destination: str, headers: Mapping[str, str], body: bytes, actor: str) -> str:
        """As a client's SEND to this destination. Returns the message-id."""
        return self._ask(
            lambda desk, answer: simple.send(desk, destination, headers, body, actor, answer)
        )

    def set_paused(self, queue: str, paused: bool, actor: str) -> QueueInfo:
        return self._ask(lambda desk, answer: simple.pause(desk, queue, paused, actor, answer))

    def delete_queue(self, queue: str, actor: str) -> int:
        """Returns how many messages went with it. Its consumers go on with an empty one."""
        return self._ask(lambda desk, answer: simple.delete_queue(desk, queue, actor, answer))

    def disconnect(self, connection: str, actor: str) -> int:
        """Returns how many unacknowledged messages it held."""
        return self._ask(lambda desk, answer: simple.disconnect(desk, connection, actor, answer))

    def start(
        self, action: Action, queue: str, selection: Selection, actor: str, to: str | None = None
    ) -> Job:
        """Begin to count, purge (that is, delete), move or retry, and return at once.

        It covers the ready and delayed messages that are there now. `to` is for a move: a queue's
        name or address.
        """
        return self._get(lambda desk: desk.jobs.start(action, queue, selection, actor, to))

    def job(self, identifier: str, wait: float | None = 0) -> Job:
        """Its progress, once it has ended or `wait` seconds have passed; None waits for the end."""
        return self._ask(lambda desk, answer: desk.jobs.watch(identifier, wait, answer))

    def jobs(self) -> tuple[Job, ...]:
        """The running and the latest purges, moves and retries, newest first."""
        return self._get(lambda desk: desk.jobs.recent())
