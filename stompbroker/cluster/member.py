"""This node as one of several: it serves the hosts that the plan gives it, and relays the rest."""

import logging
from collections.abc import Callable, Collection
from functools import partial
from typing import cast

from stompbroker import __version__
from stompbroker.cluster import calls, directory, guests
from stompbroker.cluster.attempts import SHORTEST_PAUSE, Attempts
from stompbroker.cluster.channel import Channel
from stompbroker.cluster.introduction import Line
from stompbroker.cluster.relay import Elsewhere, Relays
from stompbroker.cluster.reporter import Reporter
from stompbroker.cluster.switchboard import GRACE, Switchboard
from stompbroker.cluster.turnstile import Turnstile
from stompbroker.cluster.view import NodeState, View
from stompbroker.cluster.watcher import Membership, Watcher
from stompbroker.config import HostPort
from stompbroker.node.placement import Parts, Placement
from stompbroker.node.waiting import begin
from stompbroker.operations import Operations
from stompbroker.operations.node import Health, HostInfo, NodeInfo
from stompbroker.server.reception import Place
from stompbroker.store import StoreBusy, StoreUnreachable

log = logging.getLogger("stompbroker.cluster")

# Seconds between two reviews when nothing happens.
TICK = 1.0
# When PostgreSQL comes back, the first node waits this long for the others, or it would take all.
REUNION = 1.0
# A newcomer is ready once it has its share of the hosts, or after this many seconds.
SHARE_PATIENCE = 30.0
# A node that stops waits this long beyond `drain_timeout` for the owners to end its relays.
RELAY_PATIENCE = 3.0


class Member(Placement):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._reception = parts.reception
        self._switchboard = Switchboard(parts, self._answerer)
        self._relays = Relays(
            parts.reception, self._switchboard, partial(self._review_in, SHORTEST_PAUSE)
        )
        self._attempts = Attempts()
        self._turnstiles: dict[str, Turnstile] = {}  # by host
        on_change = partial(self._reactor.callFromThread, self.review)
        self._watcher = Watcher(parts.reception.settings.store.url, on_change)
        self._reporter: Reporter | None = None  # It exists once the cluster port is open.
        self._name = self._bound = ""
        self._view = View()
        self._membership: Membership | None = None
        self._known: set[str] = set()  # the nodes on the roster when it was last read
        self._joined_at = self._lost_at = self._reactor.seconds()
        self._seeks_share = True
        self._ready = False
        self._standing_by_for: str | None = None
        self._disagreement: list[str] = []
        self._serving: set[str] = set()

    def start(self) -> None:
        settings = self._reception.settings.cluster
        assert settings.listen is not None
        bound = HostPort(settings.listen.host, self._switchboard.open(settings.listen))
        address = settings.advertise or bound
        self._name = self._switchboard.name = settings.node or str(address)
        self._bound = str(bound)
        first = NodeState(self._name, address.host, address.port, version=__version__)
        self._reporter = Reporter(self._parts, self._attempts, self._relays, first)
        self._watcher.start(self._reporter.state(leaving=False))

    def reconfigured(self) -> None:
        self._attempts.forgiven_at = self._reactor.seconds()
        self.review()

    # Reviewing

    def _review(self) -> None:
        if (reporter := self._reporter) is None:
            return
        self._review_in(TICK)
        membership, view = self._watcher.membership, self._watcher.view
        if membership is None or not view.nodes:
            self._view = View()
            self._out_of_touch()
        else:
            if membership is not self._membership:
                self._join(membership)
            self._view = view.with_node(reporter.state(self._stopping))
            self._follow_plan()
            self._heed_others()
        self._watcher.publish(state := reporter.state(self._stopping))
        self._log_changes(set(state.serving))
        self._switchboard.cut_all_but(self._view.nodes)

    def _log_changes(self, serving: set[str]) -> None:
        for host in sorted(serving ^ self._serving):
            log.info("%s the host %s", "serves" if host in serving else "no longer serves", host)
        self._serving = serving

    def _join(self, membership: Membership) -> None:
        self._membership, self._switchboard.secret = membership, membership.secret
        self._joined_at = self._attempts.forgiven_at = self._reactor.seconds()
        self._seeks_share = True
        if self._standing_by_for is not None:
            log.info("has joined the other nodes")
            self._standing_by_for = None

    def _out_of_touch(self) -> None:
        now, error = self._reactor.seconds(), self._watcher.error
        if self._membership is not None:
            self._membership, self._lost_at = None, now
        if error is None or self._stopping:
            return
        if self._switchboard.secret is None and not isinstance(error, StoreBusy | StoreUnreachable):
            self._parts.give_up(str(error))
            return
        self._parts.listeners.close()
        self._reception.dismiss()
        if self._standing_by_for is None:
            self._ready = False
            self._parts.announce("standby", {})
        if self._standing_by_for != str(error):
            self._standing_by_for = str(error)
            log.warning("standing by: %s", error)
        if now - self._lost_at >= GRACE:
            # No other node can find these here, or take them while they are held.
            for host in self._hosts:
                host.close()

    def _follow_plan(self) -> None:
        if self._stopping:
            return
        self._parts.listeners.open()
        view, name, now = self._view, self._name, self._reactor.seconds()
        if not self._known <= view.nodes.keys() and now < self._joined_at + REUNION:
            self._review_in(self._joined_at + REUNION - now)
            return
        self._known = set(view.nodes)
        due = []
        for host in self._hosts.declared.values():
            self._attempts.note(host, is_served=host.name in view.owners)
            if not host.failure or host.failure.kind != "busy" or self._attempts.is_failure(host):
                self._hosts.report(host)
            if view.destination(host.name) not in (None, name):
                host.close()
            elif pause := self._attempts.pause(host, now):
                self._review_in(pause)
            elif view.plan.get(host.name) == name and view.holders.get(host.name, name) == name:
                due.append(host)
        self._hosts.open(due)
        if self._seeks_share:
            self._seek_share(now)

    def _seek_share(self, now: float) -> None:
        name = self._name
        for host in (share := self._view.share(name)):
            self._watcher.ask_for_move(host, name, overrule=False)
        if (self.settled and not share) or now > self._joined_at + SHARE_PATIENCE:
            self._seeks_share = False
            if not self._ready:
                self._ready = True
                assert self._membership is not None
                places = {"store": self._membership.label, "node": name, "cluster": self._bound}
                self._parts.announce("ready", places | self._parts.listeners.addresses)

    @property
    def settled(self) -> bool:
        view = self._view
        return super().settled and all(
            host in view.owners and view.owners[host].name == node
            for host, node in view.plan.items()
            if node == self._name
        )

    def _heed_others(self) -> None:
        view = self._view
        for node in view.nodes.values():
            channels = self._switchboard.channels(node.name) if node.leaving else []
            if leaving := [each for each in channels if not (each.dialled or each.seen_off)]:
                for channel in leaving:
                    channel.seen_off = True
                begin(guests.see_off(self._reactor, self._reception, leaving))
        disagreement = [
            f"{node.name} lacks {', '.join(lacks)}"
            for _, node in sorted(view.nodes.items())
            if (lacks := [host for host in view.declared if host not in node.declared])
        ]
        if disagreement and disagreement != self._disagreement:
            log.warning("the nodes' settings disagree on the hosts: %s", "; ".join(disagreement))
        self._disagreement = disagreement

    # Clients and calls

    def place_of(self, host: str, relayed: bool) -> Place | None:
        if (here := self._hosts.sessions(host)) is not None or relayed:
            return here
        owner = self._view.owners.get(host)
        if owner is None or owner.name == self._name:
            return None
        return Elsewhere(self._relays, owner)

    @property
    def declared_by_nodes(self) -> Collection[str]:
        return self._view.declared

    @property
    def connections(self) -> int:
        return self._hosts.connections + len(self._relays)

    def _answerer(self, request: Line) -> Callable[[Channel], None] | None:
        host = request["host"]
        if self._hosts.sessions(host) is None:
            return None
        if "client" in request:
            return partial(guests.admit, self._reception, host, request["client"])
        operations = self._hosts.declared[host].operations
        return partial(calls.answer_call, self._reactor, self._reception.lobby, operations)

    async def leave(self) -> None:
        reactor = self._reactor
        drained_by = reactor.seconds() + self._reception.settings.broker.drain_timeout
        self._stopping = True
        self.review()
        await super().leave()
        self._switchboard.close()
        patience = max(drained_by - reactor.seconds(), 0) + RELAY_PATIENCE
        await self._relays.end(reactor, patience, lambda: any(host.hurried for host in self._hosts))
        self._watcher.stop()

    # For the console's threads

    def operations(self, host: str) -> Operations:
        if (here := super().operations(host)).serving:
            return here
        turnstile = self._turnstiles.setdefault(host, Turnstile(host))
        remote = calls.RemoteOperations(
            host, self._parts, self._watcher, self._switchboard, turnstile
        )
        return cast(Operations, remote)

    def health(self) -> Health:
        if self._stopping:
            return Health("stopping")
        return Health("serving") if self._ready else Health("standby", self._standing_by_for)

    def hosts(self) -> list[HostInfo]:
        return directory.hosts(self._watcher, self._hosts.declared)

    def nodes(self) -> list[NodeInfo]:
        return directory.nodes(self._watcher, self._name)

    def move(self, host: str, node: str, actor: str) -> HostInfo:
        super().operations(host)
        drain_timeout = self._reception.settings.broker.drain_timeout
        return directory.move(self._watcher, host, node, actor, drain_timeout)
