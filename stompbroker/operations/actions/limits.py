"""An operator's cap on the prefetch of a queue's consumers."""

from stompbroker.core.errors import quoted
from stompbroker.operations import names
from stompbroker.operations.actions.simple import log
from stompbroker.operations.errors import Conflict, Invalid
from stompbroker.operations.inspect.describe import Describer
from stompbroker.operations.snapshots import PrefetchCap, QueueInfo
from stompbroker.operations.thread_call import Answer

LARGEST_CAP = 2**31 - 1


def checked_cap(value: object) -> PrefetchCap:
    if value is None:
        return None
    if value == "auto":
        return "auto"
    if type(value) is int and 1 <= value <= LARGEST_CAP:
        return value
    raise Invalid(
        f'max_prefetch must be a whole number from 1 to {LARGEST_CAP}, "auto", '
        "or null for the queue's policy"
    )


def limit(
    describer: Describer, name: str, cap: PrefetchCap, actor: str, answer: Answer[QueueInfo]
) -> None:
    queue = names.find_queue(describer.broker, name)
    if queue.record.kind == "schedule":
        raise Conflict("a topic's schedule has no consumers, so it has no prefetch to limit")
    if queue.record.kind == "pattern":
        raise Conflict("a pattern has no messages of its own: limit the queues that it made")
    queue.set_max_prefetch(cap)
    change = "back to its policy" if cap is None else f"to {cap}"
    log.info("%s set max_prefetch of %s %s", quoted(actor), quoted(queue.address), change)
    give = answer.guard(lambda: answer.give(describer.queue(queue)))
    describer.broker.journal.when_all_committed(give)
