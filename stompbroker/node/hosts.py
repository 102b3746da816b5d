"""The virtual hosts that this node has: those that its settings declare, and any still closing."""

import logging
from collections.abc import Callable, Iterator
from functools import partial

from stompbroker.config import Settings
from stompbroker.node.host import Host, Process
from stompbroker.server.sessions import Sessions

log = logging.getLogger("stompbroker")

# Each opening has a thread, and they would only take the GIL from each other and from clients.
# One that talks to PostgreSQL spends more of its time waiting.
MOST_OPENING_FILES, MOST_OPENING = 2, 4


class Hosts:
    def __init__(self, settings: Settings, process: Process, on_change: Callable[[], None]) -> None:
        self._process = process
        self._on_change = on_change
        self._all: dict[str, Host] = {}
        # Other threads read this, so it is replaced and never changed.
        self.declared: dict[str, Host] = {}
        self._reported: dict[str, str] = {}
        self.reconfigure(settings)

    def __iter__(self) -> Iterator[Host]:
        return iter(list(self._all.values()))

    def reconfigure(self, settings: Settings) -> list[Callable[[], bool]]:
        """Gives tests of whether each host has applied them. A removed host keeps its data."""
        applied = []
        for name in settings.hosts:
            own = settings.for_host(name)
            if name in self._all:
                applied.append(self._all[name].reconfigure(own))
            else:
                self._all[name] = Host(own, self._process, partial(self._changed, name))
        self.declared = {name: self._all[name] for name in settings.hosts}
        for host in self:
            if host.name not in self.declared:
                host.close()
                self._forget_if_gone(host)
        return applied

    def _changed(self, name: str) -> None:
        if (host := self._all.get(name)) is not None:
            self._forget_if_gone(host)
        self._on_change()

    def _forget_if_gone(self, host: Host) -> None:
        if host.name not in self.declared and host.state == "closed" and not host.lingering:
            del self._all[host.name]
            self._reported.pop(host.name, None)

    def open(self, wanted: list[Host]) -> None:
        """Opens the first few of these that are closed. Ask again after the next change."""
        files = all(host.settings.store.url.startswith("sqlite") for host in wanted)
        most = MOST_OPENING_FILES if files else MOST_OPENING
        room = most - sum(host.state == "opening" for host in self._all.values())
        for host in [each for each in wanted if each.state == "closed"][: max(room, 0)]:
            host.open()

    def report(self, host: Host) -> None:
        """Logs why a host is not served, once for each cause, and that it is served again."""
        if (failure := host.failure) is None:
            if self._reported.pop(host.name, None) is not None:
                log.info("the host %s is served again", host.name)
        elif self._reported.get(host.name) != failure.cause:
            self._reported[host.name] = failure.cause
            log.error("the host %s is not served: %s", host.name, failure.cause)

    def sessions(self, name: str) -> Sessions | None:
        """Where the host's clients go, if it takes any here."""
        term = host.term if (host := self.declared.get(name)) else None
        return None if term is None or term.sessions.closed else term.sessions

    @property
    def connections(self) -> int:
        return sum(len(host.term.sessions) for host in self._all.values() if host.term)

    @property
    def in_transition(self) -> bool:
        return any(host.state in ("opening", "closing") for host in self._all.values())
