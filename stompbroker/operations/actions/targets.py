"""Where the text that an operator types into a form leads."""

import re
from difflib import get_close_matches
from itertools import islice

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import Address, parse_addresses
from stompbroker.operations import names
from stompbroker.operations.errors import Conflict, Invalid
from stompbroker.operations.snapshots import NewAddress

# A misspelt name is compared with this many others at most, which takes some milliseconds.
MOST_COMPARED = 500
# JSON allows a lone one, which no row can hold.
_SURROGATE = re.compile("[\ud800-\udfff]")


def existing(broker: Broker, text: str) -> Destination | None:
    """The one destination that is meant. None if the text is for `parse_addresses` to read."""
    found = names.pasted(broker, text)
    if found is None and text.strip().startswith(("/durable/", "durable,")) and "/" in text[9:]:
        raise Invalid(f"there is no durable subscription {quoted(text)}")
    if found is None and text.strip().startswith(("/scheduled/topic/", "scheduled,topic/")):
        raise Invalid(f"nothing is scheduled in {quoted(text)}; name the topic itself")
    return found


class QueueTarget:
    """Where a move or a replay puts messages: a plain queue, or a durable subscription."""

    def __init__(self, broker: Broker, to: str) -> None:
        self._broker = broker
        if _SURROGATE.search(to):
            raise Invalid("to is not valid Unicode")
        known = existing(broker, to)
        self._durable = (
            known if isinstance(known, Queue) and known.record.kind == "durable" else None
        )
        self._plain = (
            plain_queue(known.address if known else to) if not known or known.name else None
        )
        if known is not None and known.temporary:
            raise Invalid(f"to must outlast a connection, but {quoted(to)} is temporary")
        if self._plain is None and self._durable is None:
            raise Invalid(f"to must be a queue or a durable subscription, not {quoted(to)}")
        self.address = known.address if known else str(self._plain)
        self.name = names.queue_name_at(self.address)

    def open(self) -> Queue:
        """Call this for each message, since the queue may be deleted while a job runs."""
        queue = open_queue(self._broker, self._plain) if self._plain else self._durable
        if queue is None or queue.gone:
            raise Conflict(f"durable subscription {quoted(self.name)} has gone")
        return queue


def plain_queue(text: str) -> Address | None:
    try:
        name, *others = parse_addresses(text)
    except Refused:
        return None
    plain = name.kind == "queue" and not (others or name.temporary or name.wildcard)
    return name if plain and "\0" not in text else None


def open_queue(broker: Broker, name: Address) -> Queue:
    if broker.directory.find(name) is None:
        try:
            broker.directory.check_limit()
        except Refused as refusal:
            raise Conflict(str(refusal)) from None
    return broker.directory.queue(name.name)


def new_addresses(broker: Broker, text: str) -> tuple[str, ...]:
    """Those that acting on this text would make. Text that is refused makes none."""
    try:
        wanted = () if existing(broker, text) else parse_addresses(text)
    except (Refused, Invalid):
        return ()
    if any(name.wildcard or name.temporary for name in wanted):
        return ()
    return tuple(str(name) for name in wanted if broker.directory.find(name) is None)


def all_addresses(broker: Broker) -> list[str]:
    return [*broker.directory.queues, *broker.directory.topics]


def with_nearest(new: tuple[str, ...], others: list[str]) -> tuple[NewAddress, ...]:
    """Add to the first what was probably meant. This does not need the broker's thread."""
    return tuple(
        NewAddress(address, None if place else _nearest(address, others))
        for place, address in enumerate(new)
    )


def _nearest(address: str, others: list[str]) -> str | None:
    def bare(text: str) -> str:
        return text.split("/", 2)[2].casefold()[:100]

    wanted = bare(address)
    alike = (each for each in others if abs(len(each) - len(address)) <= 2)
    by_name = {bare(each): each for each in islice(alike, MOST_COMPARED)}
    return next((by_name[name] for name in get_close_matches(wanted, by_name, 1, 0.8)), None)
