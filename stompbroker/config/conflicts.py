"""Settings that are each valid but together unsafe or unable to serve."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from stompbroker.config.host_port import HostPort
from stompbroker.config.settings import Settings
from stompbroker.config.values import DEFAULT_HOST, EVERY_HOST, SQLITE

_ADD_A_USER = "add a [user:NAME] section with a password_hash from `stompbroker hash-password`"


class Conflict(NamedTuple):
    """`section` and `key` name the setting whose line is reported."""

    section: str
    key: str
    cause: str
    name: str = ""  # of the section


def conflicts(settings: Settings) -> Iterator[Conflict]:
    yield from _listeners(settings)
    yield from _tls(settings)
    yield from _hosts(settings)
    yield from _cluster(settings)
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
    if settings.cluster.listen:
        bound.append(("cluster", "listen", settings.cluster.listen))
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


def _hosts(settings: Settings) -> Iterator[Conflict]:
    if settings.hosts[DEFAULT_HOST].url:
        yield Conflict("host", "url", "the default host's store is [store] url", DEFAULT_HOST)
    keepers: dict[str, str] = {}
    for name in settings.hosts:
        other = keepers.setdefault(settings.store_url(name), name)
        if other != name:
            yield Conflict("host", "url", f"the hosts {other} and {name} have one store", name)
    for user in settings.users.values():
        for name in user.hosts:
            if name != EVERY_HOST and name not in settings.hosts:
                yield Conflict("user", "hosts", f"there is no [host:{name}] section", user.name)


def _cluster(settings: Settings) -> Iterator[Conflict]:
    listen, advertise = settings.cluster.listen, settings.cluster.advertise
    if listen is None:
        return
    if settings.store.url.startswith(SQLITE):
        yield Conflict("cluster", "listen", "nodes share a PostgreSQL database; set [store] url")
    for name in settings.hosts:
        if settings.store_url(name).startswith(SQLITE):
            yield Conflict("host", "url", "nodes cannot share a SQLite file", name)
    if (advertise or listen).host in ("0.0.0.0", "::"):
        cause = f"the other nodes cannot connect to {advertise or listen}; set advertise"
        yield Conflict("cluster", "advertise" if advertise else "listen", cause)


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
