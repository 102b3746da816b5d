"""What the console's threads see of the cluster, and how they move a host."""

import logging
import time
from collections.abc import Iterable

from stompbroker.cluster.view import NodeState, View
from stompbroker.cluster.watcher import QUICK_POLL, Watcher
from stompbroker.config import HostPort
from stompbroker.core.errors import quoted
from stompbroker.operations import Conflict, NotFound, Unavailable
from stompbroker.operations.node import HostInfo, NodeInfo

log = logging.getLogger("stompbroker.cluster")

# A move may take this many seconds beyond `drain_timeout`.
MOVE_PATIENCE = 30.0


def hosts(watcher: Watcher, names: Iterable[str]) -> list[HostInfo]:
    watcher.refresh()
    view = watcher.view
    return [_host(view, name) for name in names]


def _host(view: View, name: str) -> HostInfo:
    if owner := view.owners.get(name):
        return HostInfo(name, owner.name, "serving")
    if cause := view.failure(name):
        return HostInfo(name, None, "failed", cause)
    return HostInfo(name, None, "moving" if view.nodes else "standby")


def nodes(watcher: Watcher, local: str) -> list[NodeInfo]:
    watcher.refresh()
    view = watcher.view
    return [_node(view, view.nodes[name], local) for name in sorted(view.nodes)]


def _node(view: View, node: NodeState, local: str) -> NodeInfo:
    return NodeInfo(
        name=node.name,
        address=str(HostPort(node.host, node.port)),
        version=node.version,
        leaving=node.leaving,
        local=node.name == local,
        hosts=tuple(sorted(host for host, owner in view.owners.items() if owner is node)),
        lacks=tuple(host for host in view.declared if host not in node.declared),
        connections=node.connections,
        relayed=node.relayed,
        cpu=node.cpu,
    )


def move(watcher: Watcher, host: str, node: str, actor: str, drain_timeout: float) -> HostInfo:
    deadline = time.monotonic() + drain_timeout + MOVE_PATIENCE
    watcher.refresh()
    if (view := watcher.view).nodes and node not in view.nodes:
        known = ", ".join(sorted(view.nodes))
        raise NotFound(f"there is no node {quoted(node)}; the live ones are {known}")
    _check_able(watcher, host, node)
    log.info("%s moves the host %s to the node %s", actor, host, node)
    watcher.ask_for_move(host, node, overrule=True)
    while not watcher.refresh() or watcher.view.moves.get(host) == node:
        if time.monotonic() > deadline:
            raise Unavailable(f"the host {host} has not reached the node {node} yet")
        time.sleep(QUICK_POLL)
    if (outcome := _host(watcher.view, host)).node != node:
        _check_able(watcher, host, node)
        raise Conflict(f"the host {host} has been sent to another node meanwhile")
    return outcome


def _check_able(watcher: Watcher, host: str, name: str) -> None:
    if not (view := watcher.view).nodes:
        raise Unavailable(f"this node is out of touch with the others: {watcher.error}")
    if (node := view.nodes.get(name)) is None or node.leaving:
        raise Conflict(f"the node {name} is stopping")
    if host not in node.declared:
        raise Conflict(f"the settings of the node {name} do not declare the host {host}")
    if host in node.failed:
        raise Conflict(f"the node {name} cannot serve the host {host}: {node.failed[host]}")
