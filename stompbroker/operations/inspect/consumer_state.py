"""Why a consumer takes no more messages, or is given none."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.pool import Pool
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.core.headers.flow import Refusal
from stompbroker.operations import names, wording
from stompbroker.operations.inspect.lanes import count_matches
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler, withholds
from stompbroker.operations.thread_call import Work, batches
from stompbroker.selector.errors import shown

State = tuple[str, str]  # a code, and a sentence

# Of a consumer's lanes of each sort, this many are looked at closely.
LANES_KEPT = 8

_NOTHING = "nothing that it selects is waiting"


@dataclass
class _Sources:
    offering: list[Lane] = field(default_factory=list)  # with a message, or still looking for one
    withholding: list[Lane] = field(default_factory=list)  # empty, though messages may match


class ConsumerStates:
    """Serves one request. The workers of a pool share their lanes, so those are walked once."""

    def __init__(self, scans: ScanScheduler, viewed: bool = False) -> None:
        self._scans = scans
        self._viewed = viewed  # whether to start the scans that an exact answer needs
        self._pools: dict[Pool, _Sources] = {}

    def of(self, each: Subscription) -> Work[State]:
        if isinstance(each, QueueSubscription):
            return (yield from self._of_queue_consumer(each))
        if isinstance(each, TopicSubscription):
            refusal = each.refusal(each.backlog[0].size if each.backlog else 0)
            if each.backlog and refusal is None:
                return "working", "It has room, and is catching up."
        else:
            refusal = next(each.upcoming(), None) or each.refusal()
        return _refused(each, refusal) if refusal else _unfed(each, _NOTHING)

    def _of_queue_consumer(self, each: QueueSubscription) -> Work[State]:
        sources = yield from self._sources(each)
        for lane in sources.offering:
            size = lane.buffer[0].size if lane.buffer else 0
            # A full window says more about a consumer of many queues than one paused queue does.
            if _reads_many(each) and (refusal := each.refusal(size)):
                return _refused(each, refusal)
            if refusal := each.refusal(size, lane.queue):
                return _refused(each, refusal, lane.queue)
        only = None if _reads_many(each) else next(iter(each.joined), None)
        queue = only if isinstance(only, Queue) else None
        if refusal := each.refusal(0, queue):
            return _refused(each, refusal, queue)
        if any(lane.buffer for lane in sources.offering):
            return "working", "It has room, and its next message is on its way."
        if sources.offering:
            return _unfed(each, "its next message is still being looked for")
        for lane in sources.withholding:
            if self._viewed:
                self._scans.schedule(lane.queue, viewed=True)
            if cause := self._withheld(lane):
                return _unfed(each, cause + _place(each, lane.queue))
            yield None
        return _unfed(each, _NOTHING)

    def _sources(self, each: QueueSubscription) -> Work[_Sources]:
        key = each.selector.text if each.selector else None, each.not_from, None
        named: list[Lane] = []
        for queues in batches(each.joined):
            lanes = (queue.consumers.lanes.get(key) for queue in queues if isinstance(queue, Queue))
            named += filter(None, lanes)
            yield None
        sources = yield from _survey([*named, *each.group_lanes.values()])
        for pool in list(each.pools):
            if pool not in self._pools:
                self._pools[pool] = yield from _survey(pool.lanes.values())
            sources.offering += self._pools[pool].offering
            sources.withholding += self._pools[pool].withholding
        return sources

    def _withheld(self, lane: Lane) -> str | None:
        queue = lane.queue
        matches, complete = count_matches(lane, self._scans)
        behind_page = queue.consumers.front is not None and lane.position >= lane.ceiling
        causes = " or ".join(
            cause
            for cause, applies in (
                ("in a group that another consumer owns", queue.groups.lanes),
                ("behind a failed message of the same group", queue.groups.holds),
                ("set aside after a lost connection", queue.set_aside),
                ("beyond the first page (selector_scan = page)", behind_page),
            )
            if applies
        )
        if not causes or (complete and not matches):
            return None
        if not matches:
            return f"any waiting message that it selects is {causes}"
        waiting = wording.counted(matches, "waiting message")
        return f"the {waiting} that it selects {'is' if matches == 1 else 'are'} {causes}"


def _survey(lanes: Iterable[Lane]) -> Work[_Sources]:
    sources = _Sources()
    for batch in batches(lanes):
        for lane in batch:
            queue = lane.queue
            if lane.buffer or (queue.ready and (lane.paging or queue.dispatch_suspensions)):
                sources.offering.append(lane)
            elif (
                queue.ready and lane.shared is lane and (withholds(queue) or queue.consumers.front)
            ):
                sources.withholding.append(lane)
        if len(sources.offering) >= LANES_KEPT:
            break
        yield None
    return _Sources(sources.offering[:LANES_KEPT], sources.withholding[:LANES_KEPT])


def _reads_many(each: Subscription) -> bool:
    return each.window.by_destination is not None


def _place(each: Subscription, queue: Queue) -> str:
    return f", in {shown(names.name_of(queue))}" if _reads_many(each) else ""


def _refused(each: Subscription, refusal: Refusal, queue: Queue | None = None) -> State:
    detail = wording.refusal(refusal, each, queue)
    if queue is not None and _reads_many(each):
        detail = f"About {shown(names.name_of(queue))}, one of its queues: {detail}"
    return refusal.value, detail


def _unfed(each: Subscription, cause: str) -> State:
    if wording.owes_oldest(each):
        return "working", f"It owes the answer for an expired lease. It has room, but {cause}."
    if each.held:
        return "working", f"It has room for more, but {cause}."
    if each.window.uncommitted:
        return "working", "It has answered all that it holds, in a transaction that is still open."
    return "idle", f"{cause[0].upper()}{cause[1:]}."
