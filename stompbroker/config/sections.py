"""Every setting, declared once: its default as the file spells it, its parser, and what it means.

A new setting is one declaration here and its two lines in config.example.ini.
"""
# `setting` returns a dataclass field, which the linter cannot see.
# ruff: noqa: RUF009

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from stompbroker.config import exchanges, values
from stompbroker.config.host_port import HostPort
from stompbroker.config.quantities import count, duration, rate, size, timeout
from stompbroker.config.values import (
    DEFAULT_HOST,
    EVERY_HOST,
    Dialect,
    Grant,
    Kind,
    boolean,
    choice,
    listed,
    optional,
)
from stompbroker.config.warning_kinds import DESTINATION_KINDS
from stompbroker.patterns import Pattern


@dataclass(frozen=True)
class Declaration:
    default: str
    parse: Callable[[str], Any]
    explanation: str
    secret: bool
    restart: bool  # A reload cannot apply it.
    only: Kind | None  # The one kind of policy in which it has an effect.


def setting(
    default: str,
    parse: Callable[[str], Any],
    explanation: str,
    *,
    secret: bool = False,
    restart: bool = False,
    only: Kind | None = None,
) -> Any:
    declaration = Declaration(default, parse, explanation, secret, restart, only)
    return field(default=parse(default), repr=not secret, metadata={"setting": declaration})


def declarations(section: type) -> dict[str, Declaration]:
    return {each.name: each.metadata["setting"] for each in fields(section) if each.metadata}


_listener = optional(HostPort.parse)
_file = optional(values.path)
_dialect = choice("activemq", "rabbitmq", "artemis")


@dataclass(frozen=True)
class BrokerSettings:
    include: tuple[Path, ...] = setting(
        "", listed(values.path), "More settings files, such as conf.d/*.ini."
    )
    listen: HostPort | None = setting(
        "127.0.0.1:61613", _listener, "HOST:PORT for STOMP over TCP. Empty: off.", restart=True
    )
    websocket_listen: HostPort | None = setting(
        "", _listener, "HOST:PORT for STOMP over WebSocket. Empty: off.", restart=True
    )
    tls_listen: HostPort | None = setting(
        "", _listener, "HOST:PORT for STOMP over TLS. Empty: off.", restart=True
    )
    websocket_tls_listen: HostPort | None = setting(
        "", _listener, "HOST:PORT for STOMP over WebSocket with TLS. Empty: off.", restart=True
    )
    websocket_origins: tuple[str, ...] = setting(
        "",
        listed(values.origin),
        "Origins whose pages may connect, or * for any. Empty: loopback pages and non-browsers.",
    )
    proxy_protocol: bool = setting(
        "no", values.boolean, "Every STOMP connection starts with a load balancer's PROXY header."
    )
    tls_certificate: Path | None = setting(
        "", _file, "PEM file with the broker's certificate, followed by its chain."
    )
    tls_key: Path | None = setting("", _file, "PEM file with the certificate's unencrypted key.")
    tls_client_ca: Path | None = setting(
        "", _file, "PEM file of authorities. If set, TLS clients need a certificate from one."
    )
    allow_anonymous: bool | None = setting(
        "",
        values.boolean_or_unset,
        "Admit clients that are not users. Empty: only with no users and all listeners loopback.",
    )
    memory_limit: int = setting(
        "128MB", size(), "Memory for messages, over all destinations. The rest wait in the store."
    )
    drain_timeout: float = setting(
        "0", duration, "At a stop, how long to wait for the ACKs of the messages in flight."
    )
    dialect: Dialect = setting(
        "activemq",
        _dialect,
        "Whose destinations and headers clients use: activemq, rabbitmq or artemis.",
    )

    @property
    def listeners(self) -> dict[str, HostPort]:
        """The STOMP listeners that are on, by their setting's name."""
        return {key: value for key, value in vars(self).items() if isinstance(value, HostPort)}


@dataclass(frozen=True)
class StoreSettings:
    url: str = setting(
        "sqlite:///stompbroker.db",
        values.store_url,
        "sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE.",
        secret=True,
        restart=True,
    )
    max_size: int | None = setting(
        "", optional(size()), "Size of the store at which sends are refused. Empty: no limit."
    )
    archive_size: int = setting(
        "1GB", size(), "Most that the archive may hold. Its oldest messages go first."
    )


@dataclass(frozen=True)
class AdminSettings:
    listen: HostPort | None = setting(
        "127.0.0.1:8161",
        _listener,
        "HOST:PORT for the console, API and metrics. Empty: off.",
        restart=True,
    )
    tls: bool = setting(
        "no", boolean, "Serve them over HTTPS, with the broker's certificate.", restart=True
    )
    trusted_proxies: tuple[values.Network, ...] = setting(
        "",
        listed(values.network),
        "Addresses or networks of the proxies whose X-Forwarded- headers count. Empty: none.",
    )
    warn_after: float = setting(
        "10s", duration, "How long a condition must hold before it becomes a warning."
    )


@dataclass(frozen=True)
class ClusterSettings:
    listen: HostPort | None = setting(
        "",
        _listener,
        "HOST:PORT for the other nodes on this PostgreSQL. Empty: one serves, the rest stand by.",
        restart=True,
    )
    advertise: HostPort | None = setting(
        "", _listener, "HOST:PORT by which they reach it. Empty: as listen.", restart=True
    )
    node: str = setting("", values.node_name, "Its name. Empty: that address.", restart=True)


@dataclass(frozen=True)
class HostSettings:
    """What one virtual host has of its own."""

    url: str | None = setting(
        "",
        optional(values.store_url),
        "Its store. Empty: a file beside the main one, or a schema in the same database.",
        secret=True,
        restart=True,
    )
    memory_limit: int | None = setting("", optional(size()), "Empty: as in [broker].")
    max_size: int | None = setting("", optional(size()), "Empty: as in [store].")
    max_connections: int | None = setting("", optional(count()), "Empty: as in [limits].")
    dialect: Dialect | None = setting("", optional(_dialect), "Empty: as in [broker].")


@dataclass(frozen=True)
class Exchange:
    """For clients of the rabbitmq dialect."""

    type: exchanges.ExchangeType = setting(
        "topic",
        exchanges.exchange_type,
        "topic: a binding's key may have * and #. direct: keys must be equal. fanout: any key.",
    )
    bindings: tuple[exchanges.Binding, ...] = setting(
        "",
        listed(exchanges.binding),
        "Queues that get its messages, such as orders.# -> billing. Several such lines add up.",
    )


@dataclass(frozen=True)
class LogSettings:
    format: Literal["plain", "json"] = setting(
        "plain", choice("plain", "json"), "plain, or json for one object a line. Logs go to stderr."
    )
    level: Literal["debug", "info", "warning", "error"] = setting(
        "info", choice("debug", "info", "warning", "error"), "debug, info, warning or error."
    )


@dataclass(frozen=True)
class Limits:
    max_body: int = setting("100MB", size(), "Largest body of a frame.")
    max_headers: int = setting("1000", count(), "Most headers in a frame.")
    max_header_size: int = setting("10KB", size(), "Longest header line.")
    max_connections: int = setting("10000", count(), "Most STOMP connections at once.")
    connect_timeout: float = setting("30s", timeout, "Time a new connection has to send CONNECT.")
    max_subscriptions: int = setting("20000", count(), "Most subscriptions on one connection.")
    max_destinations: int = setting("100000", count(), "Most queues and topics.")
    max_transactions: int = setting("100", count(), "Most open transactions on one connection.")
    max_transaction_size: int = setting(
        "128MB", size(), "Most that all the open transactions of one connection may hold."
    )
    max_transaction_messages: int | None = setting(
        "", optional(count()), "Most copies that one COMMIT may make. Empty: no limit."
    )
    max_buffered: int | None = setting(
        "",
        optional(size()),
        "Most that unfinished frames and open transactions may hold together. Empty: at least 1GB.",
    )
    max_selector_length: int = setting("8192", count(), "Most characters in a selector.")
    # Selectors are parsed and evaluated by recursion, which must stay within Python's limit.
    max_selector_depth: int = setting(
        "64", count(most=100), "Deepest nesting in a selector, at most 100."
    )
    max_groups: int = setting("10000", count(), "Most message groups that one queue remembers.")
    max_dedup_ids: int = setting(
        "200000", count(), "Most dedup ids that are held whole in memory. The store has them all."
    )
    idle_destination_timeout: float = setting(
        "10m", timeout, "Time after which an empty, unused destination is forgotten."
    )

    @property
    def most_buffered(self) -> int:
        """`max_buffered`, or its default."""
        return self.max_buffered or max(1024**3, 4 * (self.max_body + self.max_transaction_size))


@dataclass(frozen=True)
class Policy:
    """How one queue or topic behaves."""

    prefetch: int | Literal["auto"] | None = setting(
        "",
        optional(values.prefetch),
        "Unacknowledged messages per consumer; 0 pulls, auto adapts. "
        "Empty: queue 1000, durable 100, topic 32767.",
    )
    max_prefetch: int | Literal["auto"] | None = setting(
        "",
        optional(values.max_prefetch),
        "A number or auto. Caps every consumer, whatever its own header says. Empty: no cap.",
    )
    window_size: int | None = setting(
        "",
        values.window_size,
        "Unacknowledged body bytes per consumer; 0 is one message at a time. Empty: no cap.",
    )
    max_rate: float | None = setting(
        "", optional(rate), "Messages a second per consumer; may be a fraction. Empty: no cap."
    )
    page_size: int = setting("200", count(), "Messages read from the store at a time.")
    selector_scan: Literal["all", "page"] = setting(
        "all",
        choice("all", "page"),
        "all: selectors see the whole backlog. page: only the first page, as in ActiveMQ.",
    )
    persistent: bool = setting("yes", boolean, "Store messages sent without a persistent header.")
    prioritized: bool = setting("no", boolean, "Deliver in order of the priority header.")
    retry_delays: tuple[float, ...] = setting(
        "1s, 5s, 30s, 2m, 10m, 1h",
        values.delays,
        "The wait after each NACK; the next NACK dead-letters. Empty: the first one does.",
    )
    group_retry: Literal["wait", "skip"] = setting(
        "wait",
        choice("wait", "skip"),
        "While a message waits for its retry, the rest of its group will wait, or skip past it.",
    )
    max_crashes: int = setting(
        "10", count(), "Lost connections after which the message they held is dead-lettered."
    )
    ack_timeout: float | None = setting(
        "",
        optional(timeout),
        "Close a consumer that holds messages and sends no ACK for this long. Empty: never.",
    )
    lease: float | None = setting(
        "",
        optional(timeout),
        "A message that is held for this long counts as NACKed. Empty: never.",
    )
    dedup_window: float | None = setting(
        "10m", optional(timeout), "How long a dedup id is remembered. Empty: ids are ignored."
    )
    ttl: float | None = setting(
        "", optional(timeout), "The lifetime of a message with no expires header. Empty: for ever."
    )
    retain: float | None = setting(
        "",
        optional(timeout),
        "How long the archive keeps settled messages, or what a topic published. Empty: off.",
    )
    dead_letter_queue: str = setting(
        "ActiveMQ.DLQ",
        values.queue_name,
        "The queue that takes dead letters. {queue} stands for the name of the one they come from.",
    )
    max_length: int | None = setting(
        "",
        optional(count(most=2**63 - 1)),
        "Most messages in a queue or durable subscription. Empty: no limit.",
    )
    max_bytes: int | None = setting(
        "", optional(size()), "Most bytes of bodies in one of those. Empty: no limit."
    )
    overflow: Literal["refuse", "drop-oldest"] = setting(
        "refuse",
        choice("refuse", "drop-oldest"),
        "At max_length or max_bytes: refuse the send, or drop-oldest of the waiting messages.",
    )
    delete_after: float | None = setting(
        "",
        optional(timeout),
        "Delete a queue, with its messages, that has had no consumer for this long. Empty: never.",
    )
    max_wait: float | None = setting(
        "5m",
        optional(timeout),
        "How long a message may be ready or held before it is overdue. Empty: for ever.",
    )
    ignore_warnings: tuple[str, ...] = setting(
        "",
        listed(choice(*DESTINATION_KINDS)),
        "Kinds of warning that are not raised here, such as no-consumer.",
    )
    max_lag: int = setting(
        "32MB", size(), "How far a plain topic subscriber may fall behind.", only="topic"
    )
    slow_subscriber: Literal["drop", "disconnect"] = setting(
        "drop",
        choice("drop", "disconnect"),
        "Past max_lag: drop the subscriber's oldest messages, or disconnect it.",
        only="topic",
    )


@dataclass(frozen=True)
class User:
    name: str = ""
    password_hash: str = setting(
        "",
        values.password_hash,
        "The line that `stompbroker hash-password` prints, or several with commas between them.",
        secret=True,
    )
    send: tuple[Grant, ...] = setting(
        "",
        listed(values.grant),
        "Where the user may send, such as /queue/orders.>, /topic/>. Empty: nowhere.",
    )
    subscribe: tuple[Grant, ...] = setting(
        "", listed(values.grant), "Where the user may subscribe, in the same form. Empty: nowhere."
    )
    console: Literal["none", "metrics", "read", "admin"] = setting(
        "none",
        choice("none", "metrics", "read", "admin"),
        "Use of the console and API: none, metrics (only /metrics), read, or admin (also changes).",
    )
    hosts: tuple[str, ...] = setting(
        DEFAULT_HOST,
        values.host_names,
        "The virtual hosts in which those rights hold, or * for all. The first is the usual one.",
    )
    certificate: str = setting(
        "", str, "A TLS client whose certificate has this common or alternative name is this user."
    )
    dialect: Dialect | None = setting(
        "", optional(_dialect), "The dialect of this user's clients. Empty: that of the host."
    )

    @property
    def password_hashes(self) -> list[str]:
        return self.password_hash.split()

    def has_host(self, name: str) -> bool:
        return name in self.hosts or EVERY_HOST in self.hosts

    def may_send(self, kind: Kind, name: str) -> bool:
        return _granted(self.send, kind, name)

    def may_subscribe(self, kind: Kind, name: str) -> bool:
        """A wildcard needs a single grant that covers every name that the wildcard matches."""
        return _granted(self.subscribe, kind, name)


def _granted(grants: tuple[Grant, ...], kind: Kind, name: str) -> bool:
    wanted = Pattern(name)
    return any(grant.kind == kind and grant.pattern.covers(wanted) for grant in grants)


SINGLE_SECTIONS: dict[str, type] = {
    "broker": BrokerSettings,
    "store": StoreSettings,
    "admin": AdminSettings,
    "cluster": ClusterSettings,
    "log": LogSettings,
    "limits": Limits,
}
SECTIONS: dict[str, type] = {
    **SINGLE_SECTIONS,
    "queue": Policy,
    "topic": Policy,
    "user": User,
    "host": HostSettings,
    "exchange": Exchange,
}
