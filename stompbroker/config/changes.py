"""What a reload changes, and what has to wait for a restart."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from stompbroker.config.conflicts import conflicts
from stompbroker.config.errors import ConfigError
from stompbroker.config.sections import SINGLE_SECTIONS, declarations
from stompbroker.config.settings import Settings

Section = TypeVar("Section")


@dataclass(frozen=True)
class Changes:
    """Settings are named as in `[broker] listen`, and never with their values."""

    settings: Settings  # the wanted ones, but with the running values of `needs_restart`
    applied: tuple[str, ...]
    needs_restart: tuple[str, ...]


def compare(running: Settings, wanted: Settings) -> Changes:
    """Raises ConfigError if the part that can be applied is unsafe without the rest."""
    single: dict[str, Any] = {
        kind: _keep_fixed(getattr(running, kind), getattr(wanted, kind)) for kind in SINGLE_SECTIONS
    }
    hosts = {
        name: _keep_fixed(running.hosts.get(name, own), own) for name, own in wanted.hosts.items()
    }
    settings = replace(wanted, **single, hosts=hosts)
    needs_restart = tuple(_differences(settings, wanted))
    for conflict in conflicts(settings):
        raise ConfigError(
            f"{', '.join(needs_restart)} cannot change without a restart, and until then:"
            f" {conflict.cause}"
        )
    if running.users and not settings.users:
        # On loopback that is allowed at a start, but a proxy may stand in front.
        raise ConfigError(
            "no user would be left, so nobody would have to sign in; restart if that is meant"
        )
    return Changes(settings, tuple(_differences(running, settings)), needs_restart)


def _keep_fixed(running: Section, wanted: Section) -> Section:
    fixed = [key for key, declared in declarations(type(wanted)).items() if declared.restart]
    return replace(wanted, **{key: getattr(running, key) for key in fixed})  # type: ignore[type-var]


def _differences(before: Settings, after: Settings) -> Iterator[str]:
    old, new = dict(_sections(before)), dict(_sections(after))
    for header in old | new:
        if header not in old or header not in new:
            yield f"{header} {'added' if header in new else 'removed'}"
            continue
        for key in {**old[header], **new[header]}:
            if old[header].get(key, ...) != new[header].get(key, ...):
                yield f"{header} {key}"


def _sections(settings: Settings) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for kind in SINGLE_SECTIONS:
        yield f"[{kind}]", vars(getattr(settings, kind))
    for name, host in settings.hosts.items():
        yield f"[host:{name}]", vars(host)
    for name, user in settings.users.items():
        yield f"[user:{name}]", vars(user)
    for rule in settings.rules:
        yield rule.header, rule.values
    for exchange in settings.exchange_rules:
        scope = f"{exchange.host}/" if exchange.host else ""
        yield f"[{scope}exchange:{exchange.name}]", exchange.values
