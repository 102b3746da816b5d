"""Why a message waits. Verdicts use the dispatcher's own checks, so the two always agree."""

from itertools import chain
from operator import attrgetter
from types import MappingProxyType

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.pool import MergedLane
from stompbroker.core.delivery.queue.side_lanes import Isolation
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.headers.address import split_durable_address
from stompbroker.core.headers.flow import Refusal
from stompbroker.core.ports import trailer
from stompbroker.operations import names, wording
from stompbroker.operations.inspect import leases
from stompbroker.operations.inspect.describe import selector_text
from stompbroker.operations.inspect.messages import describe
from stompbroker.operations.inspect.reading import Reader
from stompbroker.operations.snapshots import FailedClause, MessageInfo, Verdict, Why
from stompbroker.operations.thread_call import Answer, Work, batches
from stompbroker.selector import Failure, Selector
from stompbroker.selector.errors import shown
from stompbroker.selector.hints import closest

# At most this many selectors are searched for a near miss.
HINTS_TRIED = 200
# A search runs a selector several times in one step, so one may cost only so many microseconds.
COSTLIEST_HINT = 500

_AWAIT_ACK = "It goes out when a consumer acknowledges. If none does, see whether they hang."
# Each verdict has a phrase for the summary, and advice. Those nearest to delivery come first.
_VERDICTS: dict[str, tuple[str, str | None]] = {
    "holding": ("holding it", None),
    "in-line": ("able to take it in its turn", None),
    "lower-priority": ("outranked", None),
    Refusal.STARTING.value: ("still subscribing", None),
    Refusal.RATE.value: ("at the rate limit", "Raise the rate limit, or add consumers."),
    Refusal.WINDOW.value: ("with a full window", _AWAIT_ACK),
    Refusal.BYTE_WINDOW.value: ("with a full byte window", _AWAIT_ACK),
    Refusal.SOCKET.value: ("not reading the socket", "See why the client does not read."),
    Refusal.NOT_PULLING.value: (
        "not pulling",
        "Have the client pull, with a SEND to /pull, or subscribe with a prefetch above 0.",
    ),
    Refusal.ISOLATING.value: ("taking a suspect message alone", _AWAIT_ACK),
    "owes-answer": (
        "yet to answer an earlier delivery of it",
        "See whether that consumer hangs, or start another.",
    ),
    "group-waiting": (
        "held up by an earlier message of its group",
        "It follows as soon as that message is delivered again, or removed. "
        "If order does not matter here, set group_retry = skip.",
    ),
    "set-aside": ("not offered it for now", None),
    Refusal.PAUSED.value: ("held up by the pause", "Resume the queue."),
    "behind-page": (
        "unable to see past the first page",
        "Set selector_scan = all for this queue, or clear the messages at its head.",
    ),
    Refusal.EXCLUSIVE.value: (
        "shut out by the exclusive consumer",
        "Change the exclusive consumer's selector, or disconnect it.",
    ),
    "other-group-owner": (
        "not the owner of its group",
        "Change the selector of the group's owner, or disconnect it to free the group.",
    ),
    "delayed": ("waiting for its time", None),
    "expired": ("too late for it", None),
    "held-by-other": ("not holding it", None),
    "no-local": ("on the connection that sent it", "Start a consumer on another connection."),
    "selector-mismatch": ("not selecting it", None),
}


def answer(message: Message, waiting: Answer[Why]) -> None:
    waiting.follow(message.queue.context.agenda, Diagnosis(message).why())


def _last_failure(message: MessageInfo) -> str:
    reason = message.failures[-1].reason if message.failures else None
    return f" It last failed with {shown(reason)}." if reason else ""


class Diagnosis:
    """The message's own state is read at once, so all verdicts agree on it if it changes later."""

    def __init__(self, message: Message) -> None:
        self._message = message
        self._queue = queue = message.queue
        clock = queue.context.clock
        self._wall_now, self._now = clock.wall(), clock.monotonic()
        self._info = describe(message)
        self._due = queue.context.timeline.wall_time(message.due) / 1000
        self._holder = holder = message.holder
        self._unanswered = list(holder.held.values()) if holder else []
        self._answered = list(holder.window.uncommitted.values()) if holder else []
        self._lease_ends_at: float | None = None
        self._superseded = message.trailer.endswith(trailer.SUPERSEDED)
        self._holding = "has answered it in a transaction that is still open"
        self._owner = queue.groups.owner(message)
        self._obstacle = self._find_obstacle()
        self._failures: dict[str, list[Failure]] = {}  # by a selector's text
        self._selectors: list[Selector] = []

    def why(self) -> Work[Why]:
        yield from self._find_delivery()
        yield from self._name_retry_ahead()
        found: dict[QueueSubscription, tuple[str, str]] = {}
        top = None  # the highest priority of those that can take it
        for lane in list(self._queue.consumers.lanes.values()):
            yield from self._explain(lane.selector)
            for consumer in list(lane.round_robin.consumers):
                found[consumer] = self._judge(consumer, lane)
                if found[consumer][0] == "in-line" and (top is None or consumer.priority > top):
                    top = consumer.priority
                yield None
        ranked: dict[str, list[Verdict]] = {verdict: [] for verdict in _VERDICTS}
        for consumer, (verdict, detail) in found.items():
            if verdict == "in-line" and consumer.priority != top:
                verdict, detail = "lower-priority", f"A consumer of priority {top} has room."
            ranked[verdict].append(self._verdict(consumer, verdict, detail))
            yield None
        tally = {verdict: len(alike) for verdict, alike in ranked.items() if alike}
        summary, advice = yield from self._sum_up(tally)
        verdicts = tuple(chain.from_iterable(ranked.values()))
        return Why(self._info, self._info.state, summary, advice, verdicts, self._lease_ends_at)

    def _find_delivery(self) -> Work[None]:
        for deliveries in (self._unanswered, self._answered):
            for batch in batches(deliveries):
                delivery = next((each for each in batch if each[0] is self._message), None)
                if delivery is not None and self._holder is not None:
                    self._lease_ends_at = leases.ends_at(self._holder, delivery)
                    if deliveries is self._unanswered:
                        held_for = wording.duration(self._now - delivery[1])
                        self._holding = f"has held it for {held_for} without an ACK"
                    return
                yield None

    def _name_retry_ahead(self) -> Work[None]:
        """Say which message its group waits for. That one is delayed, and so is in the store."""
        obstacle, detail = self._obstacle or (None, "")
        hold = self._queue.groups.holds.get(self._message.group or "")
        if obstacle != "group-waiting" or hold is None:
            return

        def visit(retry: Message) -> bool:
            if (info := describe(retry)).due is not None:
                wait = wording.duration(max(0, info.due - self._wall_now))
                about = f"That is {wording.line(info.id)}, which is due in {wait}."
                self._obstacle = "group-waiting", f"{detail} {about}{_last_failure(info)}"
            return True

        first = [key for key, place in hold.places.items() if place == hold.after]
        yield from Reader(self._queue, visit).fetch(sorted(first))

    def _explain(self, selector: Selector | None) -> Work[None]:
        """A clause may be costly, so each is tried once, in a step of its own."""
        if selector is not None and selector.text not in self._failures:
            self._selectors.append(selector)
            failures = self._failures[selector.text] = []
            for clause in selector.clauses:
                if failure := clause.failure(self._info.headers):
                    failures.append(failure)
                yield None

    def _failures_of(self, consumer: QueueSubscription) -> list[Failure]:
        return self._failures[consumer.selector.text] if consumer.selector else []

    def _verdict(self, consumer: QueueSubscription, verdict: str, detail: str) -> Verdict:
        failures = self._failures_of(consumer) if verdict == "selector-mismatch" else []
        return Verdict(
            consumer=names.consumer_id(consumer),
            peer=consumer.connection.details.get("peer", ""),
            selector=selector_text(consumer),
            verdict=verdict,
            detail=detail,
            failures=tuple(
                FailedClause(each.clause, MappingProxyType(each.values)) for each in failures
            ),
        )

    def _find_obstacle(self) -> tuple[str, str] | None:
        """What keeps the message from every consumer, as a verdict and its detail."""
        message, queue = self._message, self._queue
        if self._holder is not None:
            return "held-by-other", f"Consumer {wording.who(self._holder)} holds it."
        if message.due:
            return "delayed", f"It is not due for another {self._until_due()}."
        if message.expired(self._wall_now):
            return "expired", "It has expired."
        if queue.groups.is_held_back(message):
            return "group-waiting", self._group_wait()
        if isinstance(aside := queue.set_aside.get(message.key), Isolation):
            return "set-aside", (
                f"It may have killed {wording.counted(message.crashes, 'consumer')}, so it goes to "
                f"{wording.who(aside.consumer)} alone, once that has settled its other messages."
            )
        if aside is not None:
            return "set-aside", (
                "Its last consumer was closed by a full store or queue, or has yet to answer for "
                "its expired lease, so it sits out a second while those behind it go first."
            )
        return None

    def _group_wait(self) -> str:
        queue, group = self._queue, self._message.group or ""
        hold = queue.groups.holds[group]
        cause = "is set aside" if hold.after in queue.set_aside else "is to be retried"
        return f"An earlier message of group {shown(group)} {cause}, and goes first."

    def _judge(self, consumer: QueueSubscription, lane: Lane) -> tuple[str, str]:
        """Return a verdict and its detail. Lasting reasons are checked before temporary ones."""
        message, queue = self._message, self._queue
        if self._holder is consumer:
            return "holding", f"It {self._holding}."
        if failures := self._failures_of(consumer):
            return "selector-mismatch", "; ".join(each.describe() for each in failures[:5]) + "."
        if consumer.not_from is not None and message.sent_by(consumer.not_from):
            return "no-local", "It subscribed with noLocal, and its connection sent this message."
        if self._info.state == "ready" and consumer.owes_answer_for(message):
            return "owes-answer", (
                "Its lease on this message expired. Before STOMP 1.2 its late answer could not be "
                "told from a new one, so it does not get the message again until it answers."
            )
        if self._obstacle is not None:
            return self._obstacle
        if self._owner not in (None, consumer):
            group = shown(message.group or "")
            return "other-group-owner", f"Group {group} belongs to {wording.who(self._owner)}."
        refusal = consumer.refusal(message.size, queue)
        lasting = refusal in (Refusal.PAUSED, Refusal.EXCLUSIVE)
        if not lasting and self._behind_page():
            page = wording.counted(queue.policy.page_size, "message")
            return "behind-page", f"With selector_scan = page it sees only the first {page}."
        # A consumer with room for this message may have none for a larger one ahead of it.
        for source in filter(None, (consumer.group_lanes.get(queue), lane)):
            if refusal is None and source.buffer and source.buffer[0].key < message.key:
                refusal = consumer.refusal(source.buffer[0].size, queue)
        if refusal is not None:
            return refusal.value, wording.refusal(refusal, consumer, queue)
        if message.key > lane.position:
            return "in-line", "It has room, and its selector is still paging towards this message."
        where = ", in all the queues of its wildcard" if isinstance(lane, MergedLane) else ""
        return "in-line", f"It has room, and takes this message after those before it{where}."

    def _behind_page(self) -> bool:
        front = self._queue.consumers.front
        return front is not None and self._message.key > front.position and not front.has_room()

    def _until_due(self) -> str:
        return wording.duration(self._due - self._wall_now)

    def _sum_up(self, tally: dict[str, int]) -> Work[tuple[str, str | None]]:
        message, queue = self._message, self._queue
        obstacle, detail = self._obstacle or (None, "")
        if self._holder is not None:
            return self._in_flight(f"Consumer {wording.who(self._holder)} {self._holding}.")
        if obstacle == "delayed":
            cause = f"After {wording.counted(message.nacks, 'NACK')} it" if message.nacks else "It"
            until = f"{wording.moment(self._due)}, in {self._until_due()}"
            return f"{cause} is delayed until {until}.{_last_failure(self._info)}", None
        if obstacle == "expired":
            return "It has expired, and is about to be removed.", None
        if queue.paused:
            return "The queue is paused.", "Resume the queue."
        if not tally:
            return self._without_consumers()
        nearest = next(iter(tally))
        if nearest == "selector-mismatch":
            return "No consumer's selector matches it.", (yield from self._hint())
        if nearest == obstacle:
            return detail, _VERDICTS[nearest][1]
        parts = [f"{wording.counted(n, 'consumer')} {_VERDICTS[v][0]}" for v, n in tally.items()]
        opening = "It is on its way" if nearest == "in-line" else "Nobody can take it now"
        return f"{opening}: {', '.join(parts)}.", _VERDICTS[nearest][1]

    def _in_flight(self, summary: str) -> tuple[str, str | None]:
        if (end := self._lease_ends_at) is not None:
            left = wording.duration(max(0, end - self._wall_now))
            summary += (
                f" Its lease ends at {wording.moment(end)}, in {left}: "
                "unless that is extended, it then counts as NACKed."
            )
        if self._superseded:
            return (
                f"{summary} Its unique key was replaced or cancelled, so it is not retried.",
                None,
            )
        hangs = "If that consumer hangs, disconnect it: the message then goes back to the queue."
        return summary, hangs if end is None else None

    def _without_consumers(self) -> tuple[str, str]:
        queue, record = self._queue, self._queue.record
        if queue.holds_dead_letters:
            cause = self._info.headers.get("dlqDeliveryFailureCause", "")
            summary = f"It is a dead letter{f': {wording.line(cause)}' if cause else ''}."
            summary += _last_failure(self._info)
            return f"{summary} This queue has no consumers.", "Retry it, or purge it."
        if record.kind != "durable":
            return "The queue has no consumers.", "Start one, or check the name it subscribes to."
        client_id, name = split_durable_address(queue.address)
        client = f"the client-id {shown(client_id)}" if client_id else "no client-id"
        selector = f"the selector {wording.line(record.selector)}" if record.selector else ""
        return "The durable subscriber is away.", (
            f"Have it subscribe to {wording.line(record.topic)} again, with {client}, "
            f"the subscription name {shown(name)} and {selector or 'no selector'}. "
            "Another topic or selector would discard these messages. "
            "If it is gone for good, delete this queue."
        )

    def _hint(self) -> Work[str]:
        """Of several near misses, the one that says most: wrong case before a missing header."""
        headers, misses = self._info.headers, []
        for selector in self._selectors[:HINTS_TRIED]:
            cheap = selector.cost_for(headers.get) <= COSTLIEST_HINT
            if cheap and (miss := closest(selector, [headers], of_one=True)):
                misses.append(miss)
            yield None
        advice = "Correct the selector or the producer, or start a consumer that selects it."
        return f"{min(misses, key=attrgetter('rank')).text} {advice}" if misses else advice
