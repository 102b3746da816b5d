"""Where the text that an operator types into a form leads."""

from difflib import get_close_matches
from itertools import islice

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import parse_addresses
from stompbroker.operations import names
from stompbroker.operations.errors import Invalid
from stompbroker.operations.snapshots import NewAddress

# A misspelt name is compared with this many others at most, which takes some milliseconds.
MOST_COMPARED = 500


def existing(broker: Broker, text: str) -> Destination | None:
    """The one destination that is meant. None if the text is for `parse_addresses` to read."""
    found = names.pasted(broker, text)
    if found is None and text.strip().startswith(("/durable/", "durable,")) and "/" in text[9:]:
        raise Invalid(f"there is no durable subscription {quoted(text)}")
    if found is None and text.strip().startswith(("/scheduled/topic/", "scheduled,topic/")):
        raise Invalid(f"nothing is scheduled in {quoted(text)}; name the topic itself")
    return found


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
