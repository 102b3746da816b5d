"""The warning about clients that speak another dialect than the one that they are given."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from stompbroker.config import DEFAULT_HOST, Dialect, Kind, Settings
from stompbroker.core.broker import Broker
from stompbroker.core.errors import quoted
from stompbroker.core.registry.foreign_forms import Sighting
from stompbroker.operations.warnings.findings import Finding

KIND = "foreign-dialect"
# Seconds. A client that sends once and leaves must still be noticed.
REMEMBERED = 600
_BROKERS = {"activemq": "ActiveMQ", "rabbitmq": "RabbitMQ", "artemis": "Artemis"}


def check_dialects(broker: Broker, now: float) -> Iterator[Finding]:
    settings = broker.settings
    found: defaultdict[tuple[Dialect, str | None], dict[str, Sighting]] = defaultdict(dict)
    for form, seen in list(broker.foreign_forms.items()):
        over = seen.connection_id not in broker.peers and now > seen.at + REMEMBERED
        if over or settings.dialect_of(settings.users.get(seen.user or "")) == seen.dialect:
            del broker.foreign_forms[form]
        elif not _ignored(settings, seen.destination):
            found[seen.dialect, seen.user][form] = seen
    for subject, forms in found.items():
        yield Finding(KIND, None, partial(_words, settings, forms), subject)


def _ignored(settings: Settings, destination: str) -> bool:
    kind: Kind = "topic" if destination.startswith("/topic/") else "queue"
    return KIND in settings.policy(kind, destination.removeprefix(f"/{kind}/")).ignore_warnings


def _words(settings: Settings, forms: dict[str, Sighting]) -> tuple[str, str]:
    seen = next(iter(forms.values()))
    own = settings.dialect_of(settings.users.get(seen.user or ""))
    who = f"User {quoted(seen.user)}" if seen.user else "A client"
    section = "[broker]" if settings.host == DEFAULT_HOST else f"[host:{settings.host}]"
    where = f"in {section}, or for this user alone" if seen.user else f"in {section}"
    return (
        f"{who} uses {', '.join(forms)} as on {_BROKERS[seen.dialect]}, for example with "
        f"{quoted(seen.destination)}. With dialect = {own} that has no such meaning, so messages "
        "may not go where it expects.",
        f"Set dialect = {seen.dialect} {where}.",
    )
