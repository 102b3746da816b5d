"""Settings that are each valid but together unsafe or unable to serve."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from stompbroker.config.host_port import HostPort
from stompbroker.config.settings import Settings

_ADD_A_USER = "add a [user:NAME] section with a password_hash from `stompbroker hash-password`"


class Conflict(NamedTuple):
    """`section` and `key` name the setting whose line is reported."""

    section: str
    key: str
    cause: str


def conflicts(settings: Settings) -> Iterator[Conflict]:
    yield from _listeners(settings)
    yield from _tls(settings)
    if not settings.users:
        yield from _without_users(settings)


def _listeners(settings: Settings) -> Iterator[Conflict]:
    bound = [("broker", key, address) for key, address in settings.broker.listeners.items()]
    if not bound:
        yield Conflict(
            "broker",
            "listen",
            "no STOMP listener is on; set listen, tls_listen, websocket_listen "
            "or websocket_tls_listen",
        )
    if settings.admin.listen:
        bound.append(("admin", "listen", settings.admin.listen))
    for (section, key, first), (later_section, later_key, second) in combinations(bound, 2):
        if _overlap(first, second):
            cause = f"[{section}] {key} and [{later_section}] {later_key} share port {first.port}"
            yield Conflict(later_section, later_key, cause)


def _overlap(first: HostPort, second: HostPort) -> bool:
    hosts = {first.host, second.host}
    every_ipv4 = "0.0.0.0" in hosts and not any(":" in host for host in hosts)
    return first.port == second.port != 0 and (len(hosts) == 1 or every_ipv4)


def _tls(settings: Settings) -> Iterator[Conflict]:
    broker = settings.broker
    missing = " and ".join(key for key in ("tls_certificate", "tls_key") if not vars(broker)[key])
    for section, key, wanted in (
        ("broker", "tls_listen", broker.tls_listen),
        ("broker", "websocket_tls_listen", broker.websocket_tls_listen),
        ("admin", "tls", settings.admin.tls and settings.admin.listen),
    ):
        if wanted and missing:
            yield Conflict(section, key, f"[{section}] {key} needs {missing} in [broker]")


def _without_users(settings: Settings) -> Iterator[Conflict]:
    allowed = settings.broker.allow_anonymous
    if allowed is False:
        cause = f"allow_anonymous = no with no users would admit nobody; {_ADD_A_USER}"
        yield Conflict("broker", "allow_anonymous", cause)
    for key, address in settings.broker.listeners.items():
        if not address.is_loopback and not allowed:
            yield Conflict(
                "broker",
                key,
                f"{key} = {address} is not on loopback and there are no users; {_ADD_A_USER}, "
                "or set allow_anonymous = yes in [broker] to admit anyone",
            )
    console = settings.admin.listen
    if console and not console.is_loopback:
        yield Conflict(
            "admin",
            "listen",
            f"the console at {console} is not on loopback and there are no users; {_ADD_A_USER} "
            "and console = admin, or listen on 127.0.0.1",
        )
