"""What the core asks of a store's archive: the messages that have been settled and are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from stompbroker.selector import Term

State = Literal["acknowledged", "expired", "purged", "dropped", "published"]
# The store keeps a state as its place here.
STATES: tuple[State, ...] = ("acknowledged", "expired", "purged", "dropped", "published")

# By position, from either end, or in the order in which they first came to one destination.
Order = Literal["newest", "oldest", "arrival"]
UNBOUNDED = 1 << 62


class Settled(NamedTuple):
    """Moves a row of the same commit's `deletes` to the archive."""

    destination: str  # its address
    state: int
    at: int  # epoch milliseconds
    arrival: int
    size: int  # of the body
    headers: bytes  # with all its events, and no mark


@dataclass
class ArchiveChanges:
    """The archive's part of a commit."""

    # Milliseconds, by address. With 0 nothing more comes, and the rest keeps its last value.
    retention: dict[str, int] = field(default_factory=dict)
    settled: dict[int, Settled] = field(default_factory=dict)  # by the row's key
    kept_for: dict[str, int] = field(default_factory=dict)  # for each of their destinations
    clock_skew: int = 0  # what to take from their times to get steady time
    notes: dict[int, bytes] = field(default_factory=dict)  # more events, by position
    erased: set[int] = field(default_factory=set)  # positions

    def __bool__(self) -> bool:
        return bool(self.settled or self.retention or self.notes or self.erased)

    def followed_by(self, later: "ArchiveChanges") -> "ArchiveChanges":
        both = {key: note + later.notes.get(key, b"") for key, note in self.notes.items()}
        return ArchiveChanges(
            self.retention | later.retention,
            self.settled | later.settled,
            self.kept_for | later.kept_for,
            (later if later.settled else self).clock_skew,
            later.notes | both,
            self.erased | later.erased,
        )


class ArchiveLimits(NamedTuple):
    now: int  # steady milliseconds, by which ages are judged
    size: int


class Archived(NamedTuple):
    position: int  # above that of all that were settled before it, and never used again
    destination: str  # an address, which need not exist any more
    state: State
    settled: int  # epoch milliseconds
    arrival: int  # the sequence number with which it first came to that destination
    durability: int
    enqueued: int
    size: int  # of the body
    headers: bytes  # as in a `Row`
    body: bytes | None  # None if it is larger than the scan's `max_body`


class ArchiveScan(NamedTuple):
    """Asks for one slice of the archived messages that meet all the conditions given."""

    order: Order = "newest"
    after: int | None = None  # the last slice's `reached`
    limit: int = 100
    max_body: int = 0
    destination: str | None = None  # needed for the order "arrival"
    states: Sequence[State] = ()
    since: int = 0  # settled at or after this
    until: int = UNBOUNDED  # and at or before this
    last_position: int = UNBOUNDED
    message_id: str | None = None
    correlation_id: str | None = None
    positions: Sequence[int] = ()
    # These only narrow the read, so the caller still has to test what it gets.
    text: str = ""  # in the body or the headers, with ASCII letters in either case
    terms: tuple[Term, ...] = ()
    prefixes: tuple[str, ...] = ()  # of the destination's address


class ArchivePage(NamedTuple):
    """The store stops early, even with no rows, to bound a read's time and bytes."""

    rows: Sequence[Archived]
    reached: int | None  # a position or an arrival, by the order; None once there are no more
    last_position: int  # of the whole archive
    # For each topic asked for: the position from which on none of its messages is missing, unless
    # it was erased. The empty address stands for topics of which nothing is left.
    gaps: Mapping[str, int]
