"""What this node tells the others about itself."""

import time
from collections.abc import Sized
from dataclasses import replace

from stompbroker.cluster.attempts import Attempts
from stompbroker.cluster.view import NodeState
from stompbroker.node.placement import Parts

# The load is measured over this many seconds, so that it does not change at every review.
LOAD_INTERVAL = 1.0


class Reporter:
    def __init__(self, parts: Parts, attempts: Attempts, relays: Sized, first: NodeState) -> None:
        self._parts = parts
        self._attempts = attempts
        self._relays = relays
        self._fixed = first
        self._measured_at, self._cpu_time = parts.reactor.seconds(), time.process_time()

    def state(self, leaving: bool) -> NodeState:
        hosts, now = self._parts.hosts, self._parts.reactor.seconds()
        if now - self._measured_at >= LOAD_INTERVAL:
            self._measure(now)
        failed = {
            host.name: host.failure.cause
            for host in hosts
            if host.failure and self._attempts.is_failure(host) and self._attempts.pause(host, now)
        }
        return replace(
            self._fixed,
            tls=self._parts.certificates.contexts.nodes is not None,
            leaving=leaving,
            declared=list(hosts.declared),
            held=[host.name for host in hosts if host.state != "closed"],
            closing=[host.name for host in hosts if host.state == "closing"],
            serving={
                host.name: host.epoch for host in hosts if hosts.sessions(host.name) is not None
            },
            failed=failed,
        )

    def _measure(self, now: float) -> None:
        cpu_time = time.process_time()
        self._fixed = replace(
            self._fixed,
            connections=self._parts.hosts.connections,
            relayed=len(self._relays),
            cpu=round((cpu_time - self._cpu_time) / (now - self._measured_at), 2),
        )
        self._measured_at, self._cpu_time = now, cpu_time
