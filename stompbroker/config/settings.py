"""All the settings of one broker."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from stompbroker.config.sections import (
    AdminSettings,
    BrokerSettings,
    Limits,
    LogSettings,
    Policy,
    StoreSettings,
    User,
)
from stompbroker.config.values import Kind
from stompbroker.patterns import Pattern

_DEFAULT_POLICY = Policy()


@dataclass(frozen=True)
class PolicyRule:
    """A [queue:PATTERN] or [topic:PATTERN] section, with only the keys that it sets."""

    kind: Kind
    pattern: Pattern
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Settings:
    broker: BrokerSettings = field(default_factory=BrokerSettings)
    store: StoreSettings = field(default_factory=StoreSettings)
    admin: AdminSettings = field(default_factory=AdminSettings)
    log: LogSettings = field(default_factory=LogSettings)
    limits: Limits = field(default_factory=Limits)
    rules: tuple[PolicyRule, ...] = ()
    users: Mapping[str, User] = field(default_factory=dict)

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
