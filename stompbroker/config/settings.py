"""All the settings of one broker."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

from stompbroker.config.exchanges import BUILT_IN
from stompbroker.config.sections import (
    AdminSettings,
    BrokerSettings,
    ClusterSettings,
    Exchange,
    HostSettings,
    Limits,
    LogSettings,
    Policy,
    StoreSettings,
    User,
)
from stompbroker.config.store_urls import host_store_url
from stompbroker.config.values import DEFAULT_HOST, EVERY_HOST, Dialect, Kind
from stompbroker.patterns import Pattern

_DEFAULT_POLICY = Policy()


@dataclass(frozen=True)
class PolicyRule:
    """A [queue:PATTERN] or [topic:PATTERN] section, with only the keys that it sets."""

    kind: Kind
    pattern: Pattern
    values: Mapping[str, Any]
    host: str | None = None  # None if it is for all

    @property
    def header(self) -> str:
        return f"[{f'{self.host}/' if self.host else ''}{self.kind}:{self.pattern.text}]"


@dataclass(frozen=True)
class ExchangeRule:
    """An [exchange:NAME] section, with only the keys that it sets."""

    name: str
    values: Mapping[str, Any]
    host: str | None = None  # None if it is for all


@dataclass(frozen=True)
class Settings:
    broker: BrokerSettings = field(default_factory=BrokerSettings)
    store: StoreSettings = field(default_factory=StoreSettings)
    admin: AdminSettings = field(default_factory=AdminSettings)
    log: LogSettings = field(default_factory=LogSettings)
    limits: Limits = field(default_factory=Limits)
    rules: tuple[PolicyRule, ...] = ()
    users: Mapping[str, User] = field(default_factory=dict)
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    hosts: Mapping[str, HostSettings] = field(
        default_factory=lambda: {DEFAULT_HOST: HostSettings()}
    )
    host: str = DEFAULT_HOST  # the one that `for_host` made these for
    exchange_rules: tuple[ExchangeRule, ...] = ()
    # What is valid but cannot have been meant. Each is one line that starts with where it was set.
    warnings: tuple[str, ...] = field(default=(), compare=False)

    def for_host(self, name: str) -> "Settings":
        """What a broker would be given that served only this host."""
        own = self.hosts[name]
        rules = [rule for rule in self.rules if rule.host in (None, name)]
        return replace(
            self,
            host=name,
            hosts={name: own},
            broker=replace(
                self.broker,
                allow_anonymous=name in self.hosts_of(None),
                memory_limit=own.memory_limit or self.broker.memory_limit,
                dialect=own.dialect or self.broker.dialect,
            ),
            store=replace(
                self.store,
                url=self.store_url(name),
                max_size=own.max_size or self.store.max_size,
            ),
            limits=replace(
                self.limits, max_connections=own.max_connections or self.limits.max_connections
            ),
            # Of two rules that are equally specific the later wins, so the host's own go last.
            rules=tuple(sorted(rules, key=lambda rule: rule.host is not None)),
            users={login: user for login, user in self.users.items() if user.has_host(name)},
            exchange_rules=tuple(rule for rule in self.exchange_rules if rule.host in (None, name)),
        )

    @cached_property
    def exchanges(self) -> Mapping[str, Exchange]:
        """Those of `host`, by name. For each key, the host's own section wins."""
        chosen: dict[str, dict[str, Any]] = {name: {"type": BUILT_IN[name]} for name in BUILT_IN}
        for host in (None, self.host):
            for rule in self.exchange_rules:
                if rule.host == host:
                    chosen.setdefault(rule.name, {}).update(rule.values)
        return {name: Exchange(**keys) for name, keys in chosen.items()}

    def dialect_of(self, user: User | None) -> Dialect:
        return user.dialect if user and user.dialect else self.broker.dialect

    @cached_property
    def dialects(self) -> frozenset[Dialect]:
        """All that some client could have."""
        anonymous = [None] if self.anonymous_allowed else []
        return frozenset(map(self.dialect_of, [*anonymous, *self.users.values()]))

    def names_queue(self, name: str) -> bool:
        """Whether a section is for this queue alone, which is how an operator declares one."""
        return name in self._named_queues

    @cached_property
    def _named_queues(self) -> frozenset[str]:
        return frozenset(rule.pattern.text for rule in self.rules if rule.kind == "queue")

    @property
    def host_in_logs(self) -> str:
        return "" if self.host == DEFAULT_HOST else self.host

    def store_url(self, host: str) -> str:
        return self.hosts[host].url or host_store_url(self.store.url, host)

    def hosts_of(self, user: User | None) -> list[str]:
        """Those that a user or an anonymous client may use, the usual one first."""
        if user is not None:
            named = [name for name in user.hosts if name != EVERY_HOST]
            return list(dict.fromkeys([*named, *self.hosts] if EVERY_HOST in user.hosts else named))
        if not self.anonymous_allowed:
            return []
        return [name for name in self.hosts if name == DEFAULT_HOST or not self.users]

    @property
    def anonymous_allowed(self) -> bool:
        if self.broker.allow_anonymous is not None:
            return self.broker.allow_anonymous
        return not self.users and all(each.is_loopback for each in self.broker.listeners.values())

    @property
    def shortest_dedup_window(self) -> float | None:
        """How long a resend is recognised wherever it goes. None if somewhere it never is."""
        windows = [
            rule.values["dedup_window"] for rule in self.rules if "dedup_window" in rule.values
        ]
        windows += [self.policy(kind, ">").dedup_window for kind in get_args(Kind)]
        return None if None in windows else float(min(windows))

    def policy(self, kind: Kind, name: str) -> Policy:
        """For each key, the most specific rule that sets it wins.

        If `name` is a wildcard, a rule applies only if it covers every name that matches.
        """
        wanted = Pattern(name)
        rules = [rule for rule in self.rules if rule.kind == kind and rule.pattern.covers(wanted)]
        chosen: dict[str, Any] = {}
        for rule in sorted(rules, key=lambda rule: rule.pattern.specificity):
            chosen.update(rule.values)
        return Policy(**chosen) if chosen else _DEFAULT_POLICY
