"""What the core asks of a store.

The store may do its work in any order, but it replies in the order in which it did it. So when
a read's reply arrives, it shows exactly the commits whose replies came before it, and a page is
stale only by the changes that the journal still holds.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Final, Literal, NamedTuple, Protocol

from stompbroker.core.ports.archive import ArchiveChanges, ArchiveLimits, ArchivePage, ArchiveScan
from stompbroker.selector import Term

# Row.durability
TRANSIENT: Final = 0  # spilled or delayed; ignored once its epoch is over, and never counted
PERSISTENT: Final = 1  # by the destination's setting
PERSISTENT_BY_REQUEST: Final = 2  # sent with persistent:true, so dead-lettered if it expires

ANY_BODY = 2**31 - 1  # as a read's max_body: leave none out
ANY_TIME = (0, 1 << 62)
# Rows with the same `bytes` object of at least this size, or with the same body source, share it.
SHARED_BODY: Final = 2048
UNCOUNTED: Final = 0  # in place of a queue's id, for the delete of a transient row
# Bytes of a dedup id's digest, and of the start of it that the core's filter needs.
ID_SIZE = 16
ID_PREFIX = 6


class Row(NamedTuple):
    """One copy of a message. Times are epoch milliseconds, and 0 is never."""

    key: int
    queue: int
    durability: int
    enqueued: int
    expires: int
    due: int  # above 0 exactly when the key ranks as delayed; see `keys.STEADY`
    nacks: int
    crashes: int
    size: int  # of the body
    headers: bytes  # STOMP 1.2 header lines, `message-id` first; then see `trailer`
    body: bytes | None  # None: left out of a read, or named in Batch.body_sources


QueueKind = Literal["queue", "durable", "schedule", "temporary", "pattern"]


@dataclass(frozen=True)
class QueueRecord:
    """What lasts of a queue. A temporary one has rows but is never saved.

    A pattern is a wildcard consumer that the broker remembers while it is away.
    """

    id: int
    kind: QueueKind
    address: str
    paused: bool = False
    dead_letters: bool = False
    # What feeds a durable subscription, or the topic that a schedule is for.
    topic: str = ""
    selector: str = ""
    no_local: bool = False
    options: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class StoredQueue:
    record: QueueRecord
    depth: int  # persistent rows that are not delayed
    delayed: int


@dataclass(frozen=True)
class Opening:
    """What a store holds when a broker takes it over."""

    epoch: int  # new, at least 1, and already committed
    queues: Sequence[StoredQueue]
    clock_skew: int = 0  # as last saved
    id_generations: Sequence[int] = ()  # those that hold dedup ids
    # Rows that were replaced while in flight, without their bodies. They are still counted.
    superseded: Sequence[Row] = ()
    has_archive: bool = False


@dataclass
class Batch:
    """One commit, applied in the order of these fields."""

    queues: dict[int, QueueRecord] = field(default_factory=dict)  # made or changed
    inserts: list[Row] = field(default_factory=list)
    # For an insert with no body: its key -> the key of the row whose body it takes. That row is
    # already stored or comes earlier in `inserts`.
    body_sources: dict[int, int] = field(default_factory=dict)
    amendments: dict[int, tuple[bytes, int]] = field(default_factory=dict)  # headers, crashes
    archive: ArchiveChanges = field(default_factory=ArchiveChanges)
    deletes: dict[int, int] = field(default_factory=dict)  # key -> its queue's id, or UNCOUNTED
    dropped_queues: list[int] = field(default_factory=list)  # their rows go later, in slices
    dropped_ids: list[int] = field(default_factory=list)  # whole generations of dedup ids
    ids: dict[bytes, tuple[int, int]] = field(default_factory=dict)  # generation, and expiry
    epoch: int = 0  # above 0: sequence numbers are about to run into this epoch
    clock_skew: int | None = None  # milliseconds by which the wall clock has stepped in all

    def __bool__(self) -> bool:
        return any(getattr(self, each.name) for each in fields(self)) or self.clock_skew is not None


class Scan(NamedTuple):
    """Asks for a queue's rows with `after < key <= upto`, in key order."""

    queue: int
    after: int
    upto: int
    limit: int
    max_body: int  # larger bodies are left out
    terms: tuple[Term, ...] = ()  # the store may skip rows that fail one of these
    keys: Sequence[int] = ()  # if given, only these rows, in key order


class Page(NamedTuple):
    """Every row asked for up to `reached`, which is `upto` once there are no more.

    The store stops early, even with no rows, to bound a read's time and bytes.
    """

    rows: Sequence[Row]
    reached: int


class LiveScan(NamedTuple):
    """Asks for rows of any queue with `floor <= sequence number < before`, the highest first."""

    floor: int
    before: int
    limit: int
    max_body: int  # larger bodies are left out
    # These only narrow the read, so the caller still has to test what it gets.
    terms: tuple[Term, ...] = ()
    text: str = ""  # in the body or the headers, with ASCII letters in either case
    queue: int = 0  # 0 is any
    delayed: bool | None = None
    enqueued: tuple[int, int] = ANY_TIME  # the earliest and the latest


class LivePage(NamedTuple):
    """Every row asked for down to `reached`, which is `floor` once there are no more.

    The store stops early, even with no rows, to bound a read's time and bytes.
    """

    rows: Sequence[Row]
    reached: int


class Sweep(NamedTuple):
    """Asks for rows of any queue whose time has come, ordered by that time and then by key."""

    column: Literal["due", "expires"]
    now: int
    after: tuple[int, int]  # a time and a key
    limit: int
    max_body: int


class Swept(NamedTuple):
    rows: Sequence[Row]  # the store may stop early, to bound the bytes, but gives at least one
    next_time: int  # of the row that follows them, which may have come too; 0 if there is none


class Store(Protocol):
    """Replies run on the broker's thread, never inside the call. A lost store never replies."""

    @property
    def size(self) -> int:
        """Bytes in use, apart from the archive, which gives way when they are needed."""

    @property
    def archive_size(self) -> int: ...

    @property
    def capacity(self) -> int | None:
        """The size at which it is full, by `max_size` or by the disk, if known."""

    @property
    def room(self) -> int:
        """Bytes of new messages that it can take while keeping enough free to drain."""

    @property
    def headroom(self) -> int:
        """The same but for `max_size`, which does not hold back a message that only moves."""

    @property
    def shortage(self) -> str:
        """What limits `room`, in words for an ERROR."""

    def holds_lock(self) -> bool:
        """False once another broker may have taken over. Cheap: asked before every write."""

    def commit(self, batch: Batch, done: Callable[[str | None], None]) -> None:
        """Reply None once the batch is on disk, or why none of it was written. One at a time."""

    def scan(self, scan: Scan, done: Callable[[Page], None]) -> None: ...

    def search(self, scan: LiveScan, done: Callable[[LivePage], None]) -> None: ...

    def sweep(self, sweep: Sweep, done: Callable[[Swept], None]) -> None: ...

    def load_bodies(self, keys: Sequence[int], done: Callable[[dict[int, bytes]], None]) -> None:
        """Rows that have gone are left out. As in any read, a shared body is one object."""

    def find_unique(
        self, queue: int, marks: Sequence[bytes], done: Callable[[Sequence[Row]], None]
    ) -> None:
        """The queue's rows whose trailers end in one of these marks, without their bodies."""

    def find_ids(
        self,
        generations: Sequence[int],
        digests: Sequence[bytes],
        done: Callable[[dict[bytes, int]], None],
    ) -> None:
        """The latest expiry of each of these dedup ids that one of the generations has."""

    def load_id_prefixes(self, generation: int, done: Callable[[bytes], None]) -> None:
        """The first ID_PREFIX bytes of each of its digests, joined."""

    def scan_archive(self, scan: ArchiveScan, done: Callable[[ArchivePage], None]) -> None: ...

    def load_archived_bodies(
        self, positions: Sequence[int], done: Callable[[dict[int, bytes]], None]
    ) -> None: ...

    def archived_destinations(self, done: Callable[[dict[str, int]], None]) -> None:
        """For how many milliseconds each address's messages are kept."""

    def limit_archive(self, limits: ArchiveLimits) -> None:
        """The store trims to these in the background."""
