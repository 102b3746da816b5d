"""The cluster as the roster shows it, and the plan that every node draws from that.

Nodes with the same view draw the same plan. While their views differ, two may try one host, and
its lock turns one of them away.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class NodeState:
    """Nodes of other versions read this, so a new field needs a default."""

    name: str
    host: str
    port: int
    tls: bool = False
    version: str = ""
    leaving: bool = False
    declared: Sequence[str] = ()
    held: Sequence[str] = ()  # It is opening, serving or closing these.
    closing: Sequence[str] = ()
    serving: Mapping[str, int] = field(default_factory=dict)  # each with its epoch
    failed: Mapping[str, str] = field(default_factory=dict)  # each with the cause
    connections: int = 0
    relayed: int = 0
    cpu: float = 0.0

    @classmethod
    def read(cls, published: Mapping[str, Any]) -> "NodeState":
        known = {each.name for each in fields(cls)}
        return cls(**{name: value for name, value in published.items() if name in known})

    def keeps(self, host: str) -> bool:
        return host in self.serving and host not in self.closing

    def may_take(self, host: str) -> bool:
        return not self.leaving and host in self.declared and host not in self.failed


@dataclass(frozen=True)
class View:
    nodes: Mapping[str, NodeState] = field(default_factory=dict)  # the live ones, by name
    moves: Mapping[str, str] = field(default_factory=dict)  # the node that each host is to go to

    def with_node(self, node: NodeState) -> "View":
        return replace(self, nodes={**self.nodes, node.name: node})

    @cached_property
    def owners(self) -> dict[str, NodeState]:
        """A node that has lost a host may not have said so yet, but its epoch is the lower."""
        claims = [
            (epoch, name, host)
            for name, node in self.nodes.items()
            for host, epoch in node.serving.items()
        ]
        return {host: self.nodes[name] for _, name, host in sorted(claims)}

    @cached_property
    def declared(self) -> list[str]:
        return sorted({host for node in self.nodes.values() for host in node.declared})

    def destination(self, host: str) -> str | None:
        """The node that it is to move to, if that can take it."""
        node = self.nodes.get(self.moves.get(host, ""))
        return node.name if node is not None and node.may_take(host) else None

    def failure(self, host: str) -> str | None:
        """Why it is not served, if no node is left to try."""
        nodes = self.nodes.values()
        if any(node.may_take(host) for node in nodes):
            return None
        return next((node.failed[host] for node in nodes if host in node.failed), None)

    @cached_property
    def holders(self) -> dict[str, str]:
        trying = {host: name for name in sorted(self.nodes) for host in self.nodes[name].held}
        return trying | {host: node.name for host, node in self.owners.items()}

    @cached_property
    def plan(self) -> dict[str, str]:
        """Where each host belongs: where it is sent, or is, or else where there are fewest."""
        plan = {}
        for host in self.declared:
            holder = self.nodes.get(self.holders.get(host, ""))
            if destination := self.destination(host):
                plan[host] = destination
            elif holder is not None and holder.may_take(host):
                plan[host] = holder.name
        load = Counter(plan.values())
        for host in self.declared:
            able = [name for name, node in self.nodes.items() if node.may_take(host)]
            if able and host not in plan:
                plan[host] = min(able, key=lambda name: (load[name], name))
                load[plan[host]] += 1
        return plan

    def share(self, name: str) -> list[str]:
        """The hosts that a newcomer should ask for, until no node has two more than it."""
        plan, newcomer, wanted = dict(self.plan), self.nodes[name], []
        load = Counter(plan.values())
        while spare := [
            host
            for host, node in plan.items()
            if load[node] > load[name] + 1 and newcomer.may_take(host) and host not in self.moves
        ]:
            wanted.append(host := max(spare, key=lambda each: (load[plan[each]], each)))
            load[plan[host]] -= 1
            load[name] += 1
            plan[host] = name
        return wanted
