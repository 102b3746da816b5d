"""The immutable values that leave the broker's thread. None refers to live state.

Field names are the API's. Times are epoch seconds, rates are per second over the last five to ten
seconds, and sizes are bytes. A `destination` is an address such as `/queue/orders`; a `queue` or
a queue's `name` is what the facade takes (see `names`).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from stompbroker.core.engine.latencies import Distribution

Item = TypeVar("Item", covariant=True)

QueueKind = Literal["queue", "virtual", "durable", "temporary", "schedule", "pattern"]
State = Literal["ready", "in-flight", "delayed"]
Action = Literal["count", "purge", "move", "retry", "replay", "erase"]
PrefetchCap = int | Literal["auto"] | None


@dataclass(frozen=True)
class Listing(Generic[Item]):
    items: tuple[Item, ...]
    next: str | None  # the `after` of the following page
    total: int  # over all pages


@dataclass(frozen=True, slots=True)
class WarningInfo:
    kind: str
    destination: str | None  # None for the whole broker
    summary: str
    advice: str
    since: float  # when its condition began
    queue: str | None  # the name, if the destination is a queue
    consumer: str | None  # the id of the consumer at fault
    message_id: str | None  # a message whose verdicts show the trouble
    message_key: str | None
    cause: str | None  # of `overdue`, in a word
    part_of: str | None  # the kind of the warning before it, if that one names its cause
    wildcard: str | None  # the address, if the consumers of a wildcard are the cause
    wildcard_queues: int  # how many queues have this cause, its own included


@dataclass(frozen=True, slots=True)
class Point:
    """One step of a chart. A rate is the mean since the point before."""

    at: float
    in_rate: float
    out_rate: float
    ready: int
    in_flight: int


@dataclass(frozen=True, slots=True)
class BrokerPoint(Point):
    memory_used: int
    store_size: int


@dataclass(frozen=True, slots=True)
class Overview:
    version: str
    build: str
    now: float
    started_at: float
    queues: int
    topics: int
    connections: int
    consumers: int
    ready: int
    in_flight: int
    delayed: int
    dead_letters: int
    received: int  # This and the next four count from the broker's start.
    unrouted: int  # sends that reached no queue and no subscriber
    delivered: int
    forgiven: int
    commits: int
    in_rate: float  # received
    out_rate: float  # delivered
    memory_used: int
    memory_limit: int
    store_size: int
    store_capacity: int | None
    warnings: int
    causes: int  # the warnings that are not part of another
    uses_exchanges: bool  # A client could speak another dialect, or the settings bind a queue.


@dataclass(frozen=True, slots=True)
class QueueInfo:
    name: str
    destination: str
    kind: QueueKind
    topic: str | None  # the topic that feeds it, or whose delayed messages it holds
    ready: int
    in_flight: int
    delayed: int
    consumers: int
    paused: bool
    max_prefetch: PrefetchCap
    limited: bool  # An operator has set `max_prefetch`, in place of the policy's.
    holds_dead_letters: bool
    oldest_seconds: float | None  # of the first ready message; None if none, or not yet known
    in_rate: float
    out_rate: float  # acknowledged
    drain_seconds: float | None  # until none is ready, at these rates; None if it does not shrink
    bytes: int | None  # of the bodies; counted only with `max_bytes` or `drop-oldest`
    enqueued: int  # This and the next eight count from the broker's start.
    acknowledged: int
    expired: int
    dead_lettered: int
    refused: int  # sends, at `max_length` or `max_bytes`
    duplicates: int  # sends dropped for their dedup id, or their unique key's `keep`
    replaced: int  # or cancelled, by a unique key
    dropped: int  # by `overflow = drop-oldest`
    leases_expired: int
    warnings: int


@dataclass(frozen=True, slots=True)
class SelectorInfo:
    """The consumers of one queue that share a selector."""

    selector: str | None
    no_local: bool
    wildcard: str | None  # if they read the queue through one
    consumers: int
    matches: int  # ready messages
    complete: bool  # False: `matches` is still being counted
    buffered: int  # messages in memory that are next to be delivered
    delivered: int
    ever_matched: bool
    paging: Literal["caught-up", "reading", "page-full", "behind-page"]
    paged_share: float | None  # the share of the ready messages that it has examined, 0 to 1


@dataclass(frozen=True, slots=True)
class HeaderValue:
    header: str
    value: str | None  # None: missing
    count: int


@dataclass(frozen=True, slots=True)
class Unmatched:
    """Ready messages that none of a queue's consumers selects."""

    count: int
    complete: bool  # False: still being counted
    oldest_seconds: float | None
    commonest: tuple[HeaderValue, ...]  # of the headers that the selectors read


@dataclass(frozen=True, slots=True)
class Durable:
    """What a client must give to resume a durable subscription, beside its topic and selector."""

    client_id: str  # This may be empty.
    name: str
    no_local: bool


@dataclass(frozen=True, slots=True)
class QueueDetail:
    queue: QueueInfo
    policy: Mapping[str, object]  # by setting; durations are seconds
    feed_selector: str | None  # a durable subscription's
    durable: Durable | None
    selectors: tuple[SelectorInfo, ...]  # the first 100
    selector_count: int
    unmatched: Unmatched | None  # None without consumers
    groups: int
    groups_waiting: int  # behind a message of theirs that is to be retried, or is set aside
    set_aside: int  # ready messages that are to go out alone, or sit out a second
    exclusive: str | None  # the id of the only consumer that gets its messages


@dataclass(frozen=True, slots=True)
class TopicInfo:
    name: str
    destination: str
    temporary: bool
    subscribers: int  # those that are not durable
    queues: int  # durable subscriptions and consumer queues that it feeds
    scheduled: int
    in_rate: float
    enqueued: int
    dropped: int
    expired: int
    duplicates: int
    warnings: int


@dataclass(frozen=True, slots=True)
class ConsumerInfo:
    id: str
    connection: str
    peer: str
    client_id: str | None
    user: str | None
    subscription: str | None  # the client's own id for it
    kind: Literal["queue", "durable", "topic", "browser"]
    destination: str  # as subscribed to
    queue: str | None  # the name, if it reads exactly one queue, and not through a wildcard
    selector: str | None
    ack: str
    prefetch: int | None  # 0: it pulls; None: no cap
    auto_prefetch: bool
    window_size: int | None
    max_rate: float | None
    exclusive: bool
    no_local: bool
    priority: int
    buffered: int  # delivered and not acknowledged
    buffered_bytes: int
    uncommitted: int  # of `buffered`, those that it has answered in an open transaction
    owed: int  # of `buffered`, those whose lease has expired and that it has yet to answer
    lease_seconds: float | None
    leases_expired: int
    oldest_unacked_seconds: float | None
    rate: float  # delivered
    time_to_ack_seconds: float | None
    delivered: int
    acknowledged: int
    rejected: int
    pulls: int
    empty_pulls: int
    pulling: bool  # a pull is waiting
    lag: int  # messages that wait in memory for a topic subscriber
    dropped: int
    state: str  # "idle", "working", or why it takes no more: a value of core.headers.flow.Refusal
    detail: str  # `state` as a sentence
    created_at: float


@dataclass(frozen=True, slots=True)
class HeldMessage:
    id: str
    key: str
    destination: str
    queue: str | None  # None for a topic's message
    size: int
    delivered_at: float
    held_seconds: float
    uncommitted: bool  # answered in a transaction that is still open
    lease_ends_at: float | None
    lease_expired: bool  # The message was taken back, and only the answer is awaited.


@dataclass(frozen=True, slots=True)
class ConnectionInfo:
    id: str
    peer: str
    transport: str
    version: str
    heart_beat: str
    client_id: str | None
    user: str | None
    connected_at: float
    subscriptions: int
    transactions: int
    buffered: int
    buffered_bytes: int
    sent: int
    in_rate: float  # sent by it
    out_rate: float  # delivered to it
    forgiven: int
    backed_up: bool


@dataclass(frozen=True, slots=True)
class FailureInfo:
    """A NACK, an expired lease, or a lost connection that held the message alone."""

    at: float
    consumer: str
    reason: str | None


@dataclass(frozen=True, slots=True)
class MessageInfo:
    id: str
    key: str  # This finds the message without a scan, and tells copies with one id apart.
    state: State
    headers: Mapping[str, str]
    size: int
    preview: bytes | None  # the start of a small body
    persistent: bool
    enqueued_at: float
    due: float | None  # when a delayed message becomes ready, or a schedule next fires
    due_at: float | None  # the same, under its first name
    expires_at: float | None
    nacks: int
    holder: str | None  # a consumer's id
    failures: tuple[FailureInfo, ...]  # the last ten, oldest first


@dataclass(frozen=True, slots=True)
class MessagePage:
    """If the search timed out, the page may be short or empty and still have a `next`."""

    items: tuple[MessageInfo, ...]
    next: str | None
    complete: bool  # False if the search timed out


@dataclass(frozen=True, slots=True)
class MessageDetail:
    message: MessageInfo
    body: bytes  # at most 256 KB of it, and nothing of one over 16 MB
    cut: bool


@dataclass(frozen=True, slots=True)
class FailedClause:
    clause: str
    values: Mapping[str, str | None]  # the headers that it read; None: missing


@dataclass(frozen=True, slots=True)
class Verdict:
    consumer: str
    peer: str
    selector: str | None
    # "holding", "held-by-other", "selector-mismatch", "no-local", "other-group-owner", "delayed",
    # "expired", "behind-page", "lower-priority", "in-line", "group-waiting", "set-aside",
    # "owes-answer", or a value of core.headers.flow.Refusal
    verdict: str
    detail: str
    failures: tuple[FailedClause, ...]


@dataclass(frozen=True, slots=True)
class Why:
    message: MessageInfo
    state: State
    summary: str
    advice: str | None
    consumers: tuple[Verdict, ...]  # those nearest to taking it first
    lease_ends_at: float | None


@dataclass(frozen=True, slots=True)
class Selection:
    """Which waiting messages an action covers. Give exactly one of the first five."""

    all: bool = False
    selector: str | None = None
    ids: tuple[str, ...] | None = None
    keys: tuple[str, ...] | None = None
    ticks: tuple[tuple[str, str], ...] | None = None  # each message's identity and listed key
    state: State | None = None  # only those in this state
    as_of: str | None = None  # a count's `Job.as_of`: leave out what has arrived since


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    action: Action
    queue: str | None  # None for one over the archive of all queues
    to: str | None
    selection: str  # in words
    actor: str
    state: Literal["running", "done", "failed"]
    count: int  # acted on and committed, or counted
    expected: int | None  # what the count found, if this job confirms one
    skipped: int  # A retry skips what is no dead letter, or has no queue to return to.
    examined: int
    total: int  # waiting at the start
    progress: float  # 0 to 1
    error: str | None
    as_of: str
    started_at: float
    ended_at: float | None


@dataclass(frozen=True, slots=True)
class Figures:
    """Each column has a value for each name."""

    names: list[str]
    columns: Mapping[str, list[float | None]]


@dataclass(frozen=True, slots=True)
class Confirmation:
    """What a count has found, and an action on it would change."""

    count: Job
    selection: Selection
    sample: tuple[MessageInfo, ...]  # the first of its messages, as they were when counted


@dataclass(frozen=True, slots=True)
class NewAddress:
    address: str
    nearest: str | None  # an existing one that it may be a misspelling of


@dataclass(frozen=True, slots=True)
class ScheduleInfo:
    id: str  # the `scheduledJobId` of the messages that it makes
    destination: str
    next: float
    cron: str | None
    delay: float | None  # This and `period` are seconds.
    period: float | None
    repeat: int  # firings after the first, or after each match of `cron`; -1 is for ever
    fired: int
    queue: str  # This and `key` say where its message waits.
    key: str


@dataclass(frozen=True, slots=True)
class SchedulePage:
    """If time ran out, the page may be short or empty and still have a `next`."""

    items: tuple[ScheduleInfo, ...]
    next: str | None
    complete: bool  # False if time ran out


@dataclass(frozen=True, slots=True)
class Census:
    """Everything that the metrics show."""

    overview: Overview
    queues: Figures
    topics: Figures
    warnings: tuple[WarningInfo, ...]
    commit: Distribution
    queue_wait: Distribution
    time_to_ack: Distribution


@dataclass(frozen=True, slots=True)
class ExchangeInfo:
    name: str  # The empty one stands for /amq/queue/, and has no bindings.
    type: Literal["topic", "direct", "fanout"]
    bindings: int
    unrouted: int  # sends since the start that reached no queue and no subscriber


@dataclass(frozen=True, slots=True)
class BindingInfo:
    exchange: str
    key: str
    origin: Literal["settings", "client"]
    queue: str | None  # None for a subscriber that needs no queue
    consumer: str | None  # that subscriber's id


@dataclass(frozen=True, slots=True)
class NamedQueueInfo:
    """A queue that a client has declared or bound, or that the settings bind."""

    name: str
    bindings: int
    arguments: Mapping[str, str]  # by RabbitMQ's headers, with its spelling of the values
    auto_delete: bool
    exclusive: bool
    address: str | None  # the anycast address at which it takes its turn
    ready: int
    consumers: int
