"""The API's routes for hosts and nodes."""

from dataclasses import replace
from typing import Annotated, Any, Required

from flask import Blueprint, g

from stompbroker.admin.api.description import described
from stompbroker.admin.api.values import Fields, plain
from stompbroker.admin.scope import API, node, require_every_host, scope
from stompbroker.operations import Invalid
from stompbroker.operations.node import HostInfo, NodeInfo

hosts_api = Blueprint("hosts_api", __name__, url_prefix=API)

_NO_NEXT = Annotated[str | None, "It is null: the list is whole."]


def visible_hosts() -> list[HostInfo]:
    visible = set(scope().visible)
    return [host for host in node().hosts() if host.name in visible]


def visible_nodes() -> list[NodeInfo]:
    """Another node's settings may declare a host that this user has not been given."""
    require_every_host("seeing the nodes")
    user = scope().user

    def own(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if user is None or user.has_host(name))

    return [replace(each, hosts=own(each.hosts), lacks=own(each.lacks)) for each in node().nodes()]


@hosts_api.get("/hosts")
@described("List the hosts that the user may use.", {"items": list[HostInfo], "next": _NO_NEXT})
def hosts() -> Any:
    return {"items": plain(tuple(visible_hosts())), "next": None}


@hosts_api.get("/nodes")
@described("List the live nodes of the cluster.", {"items": list[NodeInfo], "next": _NO_NEXT})
def nodes() -> Any:
    return {"items": plain(tuple(visible_nodes())), "next": None}


@hosts_api.post("/hosts/<name>/move")
@described("Move a host to another node.", HostInfo, body={"node": Required[str]})
def move(name: str) -> Any:
    require_every_host("moving a host")
    if not (target := Fields("node").get("node", str)):
        raise Invalid("node is missing")
    return plain(node().move(name, target, g.actor))
