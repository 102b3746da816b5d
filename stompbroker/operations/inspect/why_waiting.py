"""Why a message waits. Verdicts use the dispatcher's own checks, so the two always agree."""

from collections import Counter
from types import MappingProxyType

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue.side_lanes import Isolation
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.headers.flow import Refusal
from stompbroker.operations import names, wording
from stompbroker.operations.inspect.messages import describe
from stompbroker.operations.snapshots import FailedClause, Verdict, Why
from stompbroker.operations.thread_call import Answer
from stompbroker.selector import Failure, near_miss
from stompbroker.selector.errors import shown

# At most this many selectors are searched for a near miss.
HINTS_TRIED = 5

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
    "group-waiting": ("held up by an earlier message of its group", None),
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
_NEARNESS = {verdict: place for place, verdict in enumerate(_VERDICTS)}


def answer(message: Message, waiting: Answer[Why]) -> None:
    waiting.give(Diagnosis(message).why())


class Diagnosis:
    def __init__(self, message: Message) -> None:
        self._message = message
        self._queue: Queue = message.queue
        clock = self._queue.context.clock
        self._wall_now, self._now = clock.wall(), clock.monotonic()
        self._due = self._queue.context.timeline.wall_time(message.due) / 1000
        self._consumers = self._queue.consumers
        self._owner = self._queue.groups.owner(message)
        # Consumers that share a lane share its selector, so each is explained once.
        self._failures = {
            lane: lane.selector.explain(message.headers) if lane.selector else []
            for lane in self._queue.lanes.values()
        }

    def why(self) -> Why:
        found = {each: self._judge(each) for each in self._consumers}
        able = [each for each, (verdict, _) in found.items() if verdict == "in-line"]
        top = max((each.priority for each in able), default=0)
        for each in able:
            if each.priority < top:
                found[each] = "lower-priority", f"A consumer of priority {top} has room."
        verdicts = [self._verdict(each, *outcome) for each, outcome in found.items()]
        verdicts.sort(key=lambda each: _NEARNESS[each.verdict])
        info = describe(self._message)
        return Why(info, info.state, *self._sum_up(verdicts), tuple(verdicts))

    def _verdict(self, consumer: QueueSubscription, verdict: str, detail: str) -> Verdict:
        failures = self._failures_of(consumer) if verdict == "selector-mismatch" else []
        return Verdict(
            consumer=names.consumer_id(consumer),
            peer=consumer.connection.details.get("peer", ""),
            selector=consumer.selector.text if consumer.selector else None,
            verdict=verdict,
            detail=detail,
            failures=tuple(
                FailedClause(each.clause, MappingProxyType(each.values)) for each in failures
            ),
        )

    def _failures_of(self, consumer: QueueSubscription) -> list[Failure]:
        return self._failures[self._consumers[consumer]]

    def _judge(self, consumer: QueueSubscription) -> tuple[str, str]:
        """Return a verdict and its detail. Lasting reasons are checked before temporary ones."""
        message, queue = self._message, self._queue
        if message.holder is consumer:
            return "holding", f"It {self._holding()}."
        if failures := self._failures_of(consumer):
            return "selector-mismatch", "; ".join(each.describe() for each in failures[:5]) + "."
        if not consumer.selects(message):
            return "no-local", "It subscribed with noLocal, and its connection sent this message."
        if message.holder is not None:
            return "held-by-other", f"Consumer {wording.who(message.holder)} holds it."
        if message.due:
            return "delayed", f"It is not due for another {self._until_due()}."
        if message.expired(self._wall_now):
            return "expired", "It has expired."
        if queue.groups.is_held_back(message):
            group = shown(message.group or "")
            return (
                "group-waiting",
                f"An earlier message of group {group} has failed, and goes first.",
            )
        if isinstance(aside := queue.set_aside.get(message.key), Isolation):
            return "set-aside", (
                f"It may have killed {wording.counted(message.crashes, 'consumer')}, so it goes to "
                f"{wording.who(aside.consumer)} alone, once that has settled its other messages."
            )
        if aside is not None:
            return "set-aside", "Its last consumer met a full store or queue, so it waits a second."
        if self._owner not in (None, consumer):
            group = shown(message.group or "")
            return "other-group-owner", f"Group {group} belongs to {wording.who(self._owner)}."
        refusal = consumer.refusal(message.size, queue)
        lasting = refusal in (Refusal.PAUSED, Refusal.EXCLUSIVE)
        if not lasting and self._behind_page():
            page = wording.counted(queue.policy.page_size, "message")
            return "behind-page", f"With selector_scan = page it sees only the first {page}."
        # A consumer with room for this message may have none for a larger one ahead of it.
        lane = self._consumers[consumer]
        if refusal is None and lane.buffer:
            refusal = consumer.refusal(lane.buffer[0].size, queue)
        if refusal is not None:
            return refusal.value, wording.refusal(refusal, consumer, queue)
        if message.key > lane.position:
            return "in-line", "It has room, and its selector is still paging towards this message."
        return "in-line", "It has room, and takes this message after those before it."

    def _behind_page(self) -> bool:
        front = self._queue.front
        return front is not None and self._message.key > front.position and not front.has_room()

    def _until_due(self) -> str:
        return wording.duration(self._due - self._wall_now)

    def _holding(self) -> str:
        message = self._message
        held = message.holder.held.values() if message.holder else ()
        since = next((at for each, at, _ in held if each is message), None)
        if since is None:
            return "has answered it in a transaction that is still open"
        return f"has held it for {wording.duration(self._now - since)} without an ACK"

    def _sum_up(self, verdicts: list[Verdict]) -> tuple[str, str | None]:
        message, queue = self._message, self._queue
        if message.holder is not None:
            return (
                f"Consumer {wording.who(message.holder)} {self._holding()}.",
                "If that consumer hangs, disconnect it: the message then goes back to the queue.",
            )
        if message.due:
            cause = f"After {wording.counted(message.nacks, 'NACK')} it" if message.nacks else "It"
            until = f"{wording.moment(self._due)}, in {self._until_due()}"
            return f"{cause} is delayed until {until}.", None
        if message.expired(self._wall_now):
            return "It has expired, and is about to be removed.", None
        if queue.paused:
            return "The queue is paused.", "Resume the queue."
        if not verdicts:
            if queue.holds_dead_letters:
                cause = message.headers.get("dlqDeliveryFailureCause", "")
                summary = f"It is a dead letter{f': {wording.line(cause)}' if cause else ''}."
                return f"{summary} This queue has no consumers.", "Retry it, or purge it."
            if queue.record.kind == "durable":
                return (
                    "The durable subscriber is away.",
                    "Have it subscribe again, with the same client-id and subscription name. "
                    "If it is gone for good, delete this queue.",
                )
            return "The queue has no consumers.", "Start one, or check the name it subscribes to."
        nearest = verdicts[0].verdict
        if nearest == "selector-mismatch":
            return "No consumer's selector matches it.", self._hint()
        tally = Counter(each.verdict for each in verdicts)
        parts = [f"{wording.counted(n, 'consumer')} {_VERDICTS[v][0]}" for v, n in tally.items()]
        opening = "It is on its way" if nearest == "in-line" else "Nobody can take it now"
        return f"{opening}: {', '.join(parts)}.", _VERDICTS[nearest][1]

    def _hint(self) -> str:
        selectors = [lane.selector for lane in self._failures if lane.selector][:HINTS_TRIED]
        hints = (near_miss(selector, [self._message.headers]) for selector in selectors)
        advice = "Correct the selector or the producer, or start a consumer that selects it."
        return " ".join(filter(None, (next(filter(None, hints), None), advice)))
