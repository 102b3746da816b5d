"""Without [cluster], the broker that holds the default host serves all. Any other stands by."""

import logging

from stompbroker.config import DEFAULT_HOST
from stompbroker.node.host import Failure, Host
from stompbroker.node.placement import Parts, Placement
from stompbroker.operations import Conflict
from stompbroker.operations.node import Health, HostInfo, NodeInfo

log = logging.getLogger("stompbroker")

# Seconds before a store is tried again: if what kept it may pass, and if it is broken.
STANDBY_POLL = 0.5
MENDING_POLL = 30.0


class Standalone(Placement):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._default = parts.hosts.declared[DEFAULT_HOST]
        self._ready = self._has_served = False
        self._standing_by_for: Failure | None = None
        self._reloaded_at = self._reactor.seconds()

    def reconfigured(self) -> None:
        self._reloaded_at = self._reactor.seconds()
        self.review()

    def _review(self) -> None:
        if self._stopping:
            return
        failure = self._default.failure
        if self._leads():
            self._serve_all()
        elif failure is None:
            self._open_when_due([self._default])
        elif _is_shared(self._default) and failure.kind != "broken":
            self._stand_by(failure)
        else:
            self._parts.give_up(failure.cause)

    def _leads(self) -> bool:
        """A default host that is beyond use keeps no other from being served."""
        default, hosts = self._default, self._hosts.declared.values()
        if (failure := default.failure) is None:
            return default.state == "serving"
        if all(_needs_mending(host) for host in hosts):
            return False
        if _is_shared(default):
            return failure.kind == "broken"
        return len(hosts) > 1 and (self._has_served or failure.kind != "busy")

    def _serve_all(self) -> None:
        hosts, listeners = list(self._hosts.declared.values()), self._parts.listeners
        listeners.open()
        self._open_when_due(hosts)
        for host in hosts:
            self._hosts.report(host)
        if not self._ready and all(host.term or host.failure for host in hosts):
            self._ready = self._has_served = True
            stores = {_banner_name(host): host.label for host in hosts if host.term}
            self._parts.announce("ready", stores | listeners.addresses)
            if self._standing_by_for is not None:
                log.info("took over the store, and now serves")
                self._standing_by_for = None

    def _stand_by(self, failure: Failure) -> None:
        self._ready = False
        self._parts.listeners.close()
        self._parts.reception.dismiss()
        for host in self._hosts:
            if host is not self._default:
                host.close()
        before, self._standing_by_for = self._standing_by_for, failure
        if before is None:
            if failure.kind == "lost":
                log.error("lost the store: %s", failure.cause)
            self._parts.announce("standby", {})
        if before is None or before.cause != failure.cause:
            level = logging.WARNING if failure.kind == "unreachable" else logging.INFO
            log.log(level, "standing by: %s", failure.cause)
        self._open_when_due([self._default])

    def _open_when_due(self, hosts: list[Host]) -> None:
        now, due = self._reactor.seconds(), []
        for host in hosts:
            if host.state != "closed":
                continue
            failure = host.failure
            fresh = failure is not None and failure.at >= self._reloaded_at
            if (wait := failure.at + _pause(host) - now if failure and fresh else 0) <= 0:
                due.append(host)
            else:
                self._review_in(wait)
        self._hosts.open(due)

    def health(self) -> Health:
        if self._stopping:
            return Health("stopping")
        if self._ready:
            return Health("serving")
        failure = self._standing_by_for
        return Health("standby", failure.cause if failure and failure.kind != "busy" else None)

    def hosts(self) -> list[HostInfo]:
        return [self._describe(host) for host in self._hosts.declared.values()]

    def _describe(self, host: Host) -> HostInfo:
        failure = host.failure
        if host.state == "serving":
            return HostInfo(host.name, None, "serving")
        if self._standing_by_for is not None:
            return HostInfo(host.name, None, "standby")
        if failure is None:
            return HostInfo(host.name, None, "moving")
        return HostInfo(host.name, None, "failed", failure.cause)

    def nodes(self) -> list[NodeInfo]:
        return []

    def move(self, host: str, node: str, actor: str) -> HostInfo:
        raise Conflict("there are no other nodes: [cluster] listen is not set")


def _is_shared(host: Host) -> bool:
    return not host.settings.store.url.startswith("sqlite")


def _needs_mending(host: Host) -> bool:
    kind = host.failure.kind if host.failure else None
    return kind == "broken" or (kind == "lost" and not _is_shared(host))


def _pause(host: Host) -> float:
    return MENDING_POLL if _needs_mending(host) else STANDBY_POLL


def _banner_name(host: Host) -> str:
    return "store" if host.name == DEFAULT_HOST else f"host:{host.name}"
