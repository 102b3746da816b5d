"""The immutable values that search, timelines and replay take and give. See `..snapshots`."""

from collections.abc import Mapping
from dataclasses import dataclass

from stompbroker.operations.snapshots import Job


@dataclass(frozen=True, slots=True)
class Filter:
    """What a message must meet. An empty field asks nothing."""

    text: str = ""  # in the body, or in a header's value
    selector: str = ""
    queue: str = ""  # a name or an address, also of a topic or of what has been deleted
    state: str = ""  # also "live" or "archived"
    since: float | None = None  # when it was settled, or if it is live, when it arrived
    until: float | None = None


@dataclass(frozen=True, slots=True)
class ArchiveSelection:
    """Which archived messages a job covers: those named, or all, that meet the filter."""

    filter: Filter
    all: bool = False
    ids: tuple[str, ...] | None = None
    keys: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class Copy:
    """A message in one place, live or archived."""

    id: str
    key: str  # as in `MessageInfo`, or if it is archived, its position there
    queue: str  # a name; a topic's is `topic,NAME`
    destination: str
    state: str
    archived: bool
    headers: Mapping[str, str]
    size: int
    preview: bytes | None  # the start of a small body, or what surrounds the text that was sought
    enqueued_at: float
    settled_at: float | None


@dataclass(frozen=True, slots=True)
class SearchPage:
    items: tuple[Copy, ...]
    next: str | None
    complete: bool  # False if it stopped before the page was full or the search at its end
    searching: str | None  # where it goes on: "live" or "archived"
    progress: float  # the share of the archive that it has passed, 0 to 1


@dataclass(frozen=True, slots=True)
class TimelineEvent:
    at: float
    event: str
    queue: str
    by: str | None  # a user, or else a client-id or a client's address
    connection: str | None  # a connection's or a consumer's id
    detail: str | None


@dataclass(frozen=True, slots=True)
class Timeline:
    id: str
    items: tuple[TimelineEvent, ...]  # oldest first
    copies: tuple[Copy, ...]  # the live ones first
    more_copies: bool  # whether it has more than are shown
    inferred: bool  # whether a copy has been where no events are noted
    headers: Mapping[str, str]  # These and the body are the first copy's.
    size: int
    body: bytes  # as in `MessageDetail`
    cut: bool


@dataclass(frozen=True, slots=True)
class ArchiveCount:
    """What a count has found, and a replay or an erasure would cover."""

    count: Job
    selection: ArchiveSelection
    sample: tuple[Copy, ...]
    replayed: int  # of them, those that have been replayed before


@dataclass(frozen=True, slots=True)
class ArchiveInfo:
    size: int
    capacity: int
    oldest_at: float | None  # when the oldest message was settled; None if there is none
