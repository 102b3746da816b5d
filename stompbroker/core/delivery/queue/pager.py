"""Reads a queue's backlog for its lanes. Lanes that are behind in the same place share one read."""

from __future__ import annotations

from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

from stompbroker.core.delivery.message import SMALL_BODY, Message

if TYPE_CHECKING:
    from stompbroker.core.delivery.queue.group_lane import GroupLane
    from stompbroker.core.delivery.queue.lane import Lane
    from stompbroker.core.delivery.queue.queue import Queue

# While a lane finds little, its reads grow to this many messages, and leave the bodies out.
LONGEST_READ = 2000
MOST_KEYS_FETCHED = 600
# Up to this many lanes in one place each get a read that the store narrows to their selector.
FEW_LANES = 8

_POSITION = attrgetter("position")


class Pager:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._agenda = queue.context.agenda
        self._behind: dict[Lane, None] = {}  # in the order of asking
        self._with_keys: dict[GroupLane, None] = {}
        self._reading = self._fetching = False
        self._hindmost_next = False

    def read_for(self, lane: Lane) -> None:
        self._behind[lane] = None
        if not self._reading:
            self._agenda.schedule(self)

    def fetch_for(self, lane: GroupLane) -> None:
        self._with_keys[lane] = None
        if not self._fetching:
            self._agenda.schedule(self)

    def serve(self) -> None:
        if self._behind and not self._reading:
            self._read()
        if self._with_keys and not self._fetching:
            self._fetch()

    # Reading on from a position

    def _read(self) -> None:
        queue, behind = self._queue, self._behind
        if not queue.ready:
            self._behind = {}
            for lane in behind:
                if not lane.closed:
                    lane.advance_to(lane.ceiling)
            return
        if (first := self._choose()) is None:
            return
        after, page_size = first.position, queue.policy.page_size
        terms = first.selector.terms if first.selector else ()
        if terms and sum(lane.position == after for lane in behind) > FEW_LANES:
            terms = ()
        sparse = first.read_length > page_size
        self._reading = True
        queue.backlog.read(
            after,
            first.ceiling,
            first.read_length if sparse or first.selector else first.capacity,
            partial(self._take_page, first, after, bool(terms) or first is queue.consumers.front),
            terms,
            0 if sparse else SMALL_BODY,
        )

    def _choose(self) -> Lane | None:
        """Every other read is for the hindmost lane, which so catches up and joins the others."""
        self._hindmost_next = not self._hindmost_next
        while behind := self._behind:
            lane = min(behind, key=_POSITION) if self._hindmost_next else next(iter(behind))
            if _wants_page(lane):
                return lane
            self._behind = dict.fromkeys(filter(_wants_page, behind))
            self._agenda.schedule(lane)
        return None

    def _take_page(
        self, first: Lane, after: int, alone: bool, messages: list[Message], reached: int
    ) -> None:
        self._reading = False
        queue, reached = self._queue, min(reached, first.ceiling)
        sharing = (
            [first]
            if alone
            else [lane for lane in self._behind if lane is not queue.consumers.front]
        )
        lanes = [each for each in sharing if after <= each.position < reached and not each.closed]
        for lane in (first, *lanes):
            self._behind.pop(lane, None)
        self._agenda.schedule(first)
        if lanes:
            page = _Page(queue, lanes)
            page.share_out(messages, reached)
            page_size = queue.policy.page_size
            sparse = page.complete and 4 * page.kept < len(messages)
            longer = min(2 * first.read_length, LONGEST_READ) if sparse else 0
            length = max(page_size, page.examined if page.interrupted else longer)
            for lane in lanes:
                lane.read_length = length
            if sparse and alone and first.selector is not None:
                queue.backlog.note_search(sum(not message.stored for message in messages))
        if self._behind:
            self._agenda.schedule(self)

    # Fetching by key

    def _fetch(self) -> None:
        lanes: list[GroupLane] = []
        wanted: set[int] = set()
        while self._with_keys and len(wanted) < MOST_KEYS_FETCHED:
            lanes.append(lane := next(iter(self._with_keys)))
            del self._with_keys[lane]
            wanted.update(lane.noted[: max(0, lane.capacity - len(lane.buffer))])
        if wanted:
            self._fetching = True
            self._queue.backlog.fetch(sorted(wanted), partial(self._take_fetched, lanes, wanted))

    def _take_fetched(
        self, lanes: list[GroupLane], wanted: set[int], messages: list[Message], reached: int
    ) -> None:
        self._fetching = False
        found = {message.key: message for message in messages}
        for lane in lanes:
            self._with_keys.pop(lane, None)
            lane.take_fetched(wanted, found, reached)
        self._agenda.schedule(self)


def _wants_page(lane: Lane) -> bool:
    return not lane.closed and lane.position < lane.ceiling and lane.has_room()


class _Page:
    """Shares out one read. Each lane moves on to where it became full, or the time ran out."""

    def __init__(self, queue: Queue, lanes: list[Lane]) -> None:
        self._queue = queue
        self._lanes = lanes
        self._capacities = {lane: lane.capacity for lane in lanes}  # of those that still take
        self._for_front = lanes[0] is queue.consumers.front
        self.examined = self.kept = 0
        self.complete = self.interrupted = False

    def share_out(self, messages: list[Message], reached: int) -> None:
        queue, taking = self._queue, self._capacities
        agenda, set_aside = queue.context.agenda, queue.set_aside
        for message in messages:
            key = message.key
            if key > reached:
                break
            if self.examined and agenda.out_of_time():
                self.interrupted = True
            elif message.holder is None and key not in set_aside:
                self._offer(message)
            if self.interrupted or not taking:
                reached = key - 1
                break
            self.examined += 1
        self.complete = bool(taking) and not self.interrupted
        for lane in taking:
            lane.advance_to(reached)

    def _offer(self, message: Message) -> None:
        queue, taking, key = self._queue, self._capacities, message.key
        if message.group is not None and not self._for_front:
            free, own = queue.groups.place(message)
            if own is not None and own.shared in taking and own.shared.position < key:
                self.kept += own.take_read(message)
            if not free:
                return
        several = len(taking) > 1
        lanes = self._lanes
        if len(lanes) > FEW_LANES:
            many = len(taking) > FEW_LANES
            lanes = list(queue.consumers.index.candidates(message) if many else taking)
        for place, lane in enumerate(lanes):
            if lane not in taking or lane.position >= key:
                continue
            if lane.selects(message):
                if len(lane.buffer) < taking[lane]:
                    self.kept += not message.lanes
                    lane.append(message)
                else:
                    del taking[lane]
                    lane.advance_to(key - 1)
            if several and queue.context.agenda.far_out_of_time():
                self.interrupted = True
                for each in filter(taking.__contains__, lanes[: place + 1]):
                    each.advance_to(key)
                return
