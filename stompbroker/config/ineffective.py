"""Settings that are valid, but cannot do what whoever wrote them meant."""

from collections.abc import Iterator
from typing import Any

from stompbroker.config.sections import SECTIONS, declarations
from stompbroker.config.settings import PolicyRule, Settings
from stompbroker.config.values import OFF

# These take a name, so a word that turns other keys off is a name here.
_NAMES = {"dead_letter_queue": "a queue", "node": "this node", "certificate": "a certificate"}
_NEVER_RAISED = {"queue": ("slow-subscriber",), "topic": ("no-consumer", "dead-letters")}


def why_ineffective(
    settings: Settings, kind: str, key: str, value: Any, rule: PolicyRule | None
) -> str | None:
    """`rule` is the key's section, if that is a policy."""
    declared = declarations(SECTIONS[kind])[key]
    if declared.only not in (None, kind):
        return f"{key} has no effect in [{kind}]; it belongs in [{declared.only}]"
    if key in _NAMES and (word := _off_word(value)):
        return f"{key} cannot be turned off; this names {_NAMES[key]} '{word}'"
    if key == "ignore_warnings":
        idle = ", ".join(each for each in value if each in _NEVER_RAISED[kind])
        return f"ignoring {idle} has no effect, since a {kind} never raises it" if idle else None
    # A file may spell out the defaults, as the example does.
    if value != declared.parse(declared.default):
        for keys, needed, present in _needs(settings, rule):
            if (kind, key) in keys and not present:
                return f"{key} has no effect without {needed}"
    return None


def _off_word(value: str | tuple[str, ...]) -> str | None:
    names = (value,) if isinstance(value, str) else value
    return next((name for name in names if name.lower() in OFF), None)


def _needs(
    settings: Settings, rule: PolicyRule | None
) -> Iterator[tuple[list[tuple[str, str]], str, object]]:
    """Some keys, what they need, and whether it is there."""
    if rule is not None:
        limited = _set_beside(settings, rule, "max_length", "max_bytes")
        yield [(rule.kind, "overflow")], "max_length or max_bytes", limited
        return
    broker, admin = settings.broker, settings.admin
    ports = "tls_listen, websocket_tls_listen or [admin] tls"
    for_clients = broker.tls_listen or broker.websocket_tls_listen or (admin.tls and admin.listen)
    for_nodes = settings.cluster.listen and broker.tls_certificate and broker.tls_key
    yield [("broker", "tls_certificate"), ("broker", "tls_key")], ports, for_clients or for_nodes
    yield [("broker", "tls_client_ca")], ports, for_clients
    yield (
        [("broker", "websocket_origins")],
        "websocket_listen or websocket_tls_listen",
        broker.websocket_listen or broker.websocket_tls_listen,
    )
    yield (
        [("admin", "tls"), ("admin", "trusted_proxies"), ("user", "console")],
        "[admin] listen",
        admin.listen,
    )
    yield [("user", "certificate")], "[broker] tls_client_ca", broker.tls_client_ca
    yield (
        [("cluster", "advertise"), ("cluster", "node")],
        "[cluster] listen",
        settings.cluster.listen,
    )
    retained = any(each.values.get("retain") for each in settings.rules)
    yield [("store", "archive_size")], "retain in some policy", retained


def _set_beside(settings: Settings, rule: PolicyRule, *keys: str) -> bool:
    """Whether a rule that shares a destination with this one turns on any of the keys."""
    return any(
        any(other.values.get(key) for key in keys)
        and other.kind == rule.kind
        and (None in (other.host, rule.host) or other.host == rule.host)
        and other.pattern.overlaps(rule.pattern)
        for other in settings.rules
    )
