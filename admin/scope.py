"""The hosts that a request's user may see, and the one that the request is for.

A view names no host. Its route gets a twin below /hosts/NAME, and `url_for` keeps to that host.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from flask import Flask, abort, current_app, g, request

from stompbroker.config import DEFAULT_HOST, User
from stompbroker.core.errors import quoted
from stompbroker.operations import NotFound, Operations
from stompbroker.operations.node import Node

API = "/api/v1"
# The routes of any other blueprint are those of one host.
_NODE_WIDE = {"", "access", "hosts", "hosts_api", "metrics", "node_api", "openapi", "probes"}


@dataclass
class Scope:
    user: User | None  # None where there are no users, and before the sign-in
    visible: list[str]  # The user's usual one is first.
    host: str  # If the user may not see the one that was asked for, it is the usual one.
    has_all: bool
    clustered: bool

    @property
    def several(self) -> bool:
        return len(self.visible) > 1

    @property
    def shows_nodes(self) -> bool:
        """A node's load is that of all its hosts."""
        return self.clustered and self.has_all

    @property
    def shows_host(self) -> bool:
        """Someone who has only the default host is shown no sign that there may be others."""
        return self.several or self.shows_nodes or self.host != DEFAULT_HOST


def node() -> Node:
    found: Node = current_app.extensions["node"]
    return found


def scope() -> Scope:
    if "scope" not in g:
        g.scope = _find_scope()
    found: Scope = g.scope
    return found


def _find_scope() -> Scope:
    settings, user, visible = node().settings, g.get("user"), []
    if user is not None:
        visible = [name for name in settings.hosts_of(user) if name in settings.hosts]
    elif "actor" in g:
        visible = list(settings.hosts)
    asked = g.get("asked_host", DEFAULT_HOST)
    host = asked if asked in visible else next(iter(visible), DEFAULT_HOST)
    has_all = len(visible) == len(settings.hosts)
    return Scope(user, visible, host, has_all, settings.cluster.listen is not None)


def is_of_a_host(endpoint: str | None) -> bool:
    return (endpoint or "").rpartition(".")[0] not in _NODE_WIDE


def visible_operations() -> dict[str, Operations]:
    found = {}
    for name in scope().visible:
        with suppress(NotFound):  # A reload has just removed it.
            found[name] = node().operations(name)
    return found


def require_every_host(what: str) -> None:
    if not scope().has_all:
        abort(403, f"{what} needs that role on every host, as with hosts = *")


def in_host(name: str, caller: Callable[[], str]) -> str:
    """For a template's `call` block, whose links then lead into that host."""
    current = scope()
    before, current.host = current.host, name
    try:
        return caller()
    finally:
        current.host = before


def route_hosts(app: Flask) -> None:
    """Call it once all the routes are there, and after the hook that signs the user in."""
    for rule in list(app.url_map.iter_rules()):
        if is_of_a_host(rule.endpoint):
            root = API if rule.rule.startswith(f"{API}/") else ""
            twin = f"{root}/hosts/<host>{rule.rule.removeprefix(root)}"
            methods = set(rule.methods or ()) - {"OPTIONS"}
            app.add_url_rule(twin, rule.endpoint, methods=methods, defaults=rule.defaults)
    app.url_value_preprocessor(_take_host)
    app.url_defaults(_keep_host)
    app.before_request(_check_host)
    app.jinja_env.globals.update(scope=scope, in_host=in_host)


def _take_host(endpoint: str | None, values: dict[str, Any] | None) -> None:
    if values and "host" in values:
        g.asked_host = values.pop("host")


def _keep_host(endpoint: str, values: dict[str, Any]) -> None:
    if is_of_a_host(endpoint):
        current = scope()
        if current.several or current.host != DEFAULT_HOST:
            values.setdefault("host", current.host)


def _check_host() -> None:
    """Another user's host gets the same answer as one that does not exist."""
    asked = g.get("asked_host", DEFAULT_HOST)
    if not is_of_a_host(request.endpoint) or asked in scope().visible:
        return
    if asked == DEFAULT_HOST:
        own = f"/hosts/{scope().host}, and commands take --vhost {scope().host}"
        abort(403, f"{g.actor} may not use the default host; the same routes are below {own}")
    whose = f" that {g.actor} may use" if scope().user else ""
    abort(404, f"there is no host {quoted(asked)}{whose}")
