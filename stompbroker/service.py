"""Wires hosts, listeners and console together, and sees them started and stopped."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.error import ReactorNotRunning

from stompbroker.admin.hosting import Console
from stompbroker.config import Settings
from stompbroker.core.engine.agenda import Budget
from stompbroker.extensions import BUILD
from stompbroker.node.host import Process
from stompbroker.node.hosts import Hosts
from stompbroker.node.placement import Parts, Placement
from stompbroker.node.reload import Reloader
from stompbroker.node.standalone import Standalone
from stompbroker.node.waiting import begin, within
from stompbroker.operations import Invalid, Operations
from stompbroker.operations.node import Health, HostInfo, NodeInfo, Reloaded
from stompbroker.operations.thread_call import Answer
from stompbroker.server.certificates import Certificates
from stompbroker.server.clock import ReactorClock
from stompbroker.server.collector import Collector
from stompbroker.server.listeners import ListenError, Listeners
from stompbroker.server.lobby import Lobby
from stompbroker.server.logins import Logins
from stompbroker.server.reception import Reception
from stompbroker.server.stand_in import StandIn

log = logging.getLogger("stompbroker")

# A stop waits this many seconds for the console's requests, after all else.
CONSOLE_PATIENCE = 1.0


class Service:
    """It is also the `Node` that the console's threads see."""

    def __init__(
        self,
        settings: Settings,
        read_settings: Callable[[], Settings],
        reactor: Any,
        announce: Callable[[str], None],
    ) -> None:
        self._reactor = reactor
        self._announce = announce
        self._process = process = Process(reactor, Budget(), Collector(reactor), StandIn(reactor))
        self._hosts = Hosts(settings, process, lambda: self._placement.review())
        self._logins = Logins(settings, reactor.callFromThread)
        lobby = Lobby(ReactorClock(reactor), process.budget)
        reception, certificates = Reception(settings, lobby, self._logins), Certificates(settings)
        listeners = Listeners(reception, certificates, reactor)
        parts = Parts(
            reactor,
            self._hosts,
            reception,
            listeners,
            certificates,
            self._announce_state,
            self._give_up,
        )
        self._placement = _choose_placement(settings, parts)
        reception.places = self._placement
        self._reloader = Reloader(settings, read_settings, parts, self._placement)
        self._console = Console(self, self._logins.identities, certificates, reactor)
        self._console_url: str | None = None
        self._started = self._stopping = False
        self.failure: str | None = None  # This says why it stopped, if nobody asked it to.

    def start(self) -> None:
        self._process.collector.start()
        self._reactor.addSystemEventTrigger(
            "before", "shutdown", lambda: Deferred.fromCoroutine(self._wind_down())
        )
        try:
            self._console_url = self._console.open()
            self._placement.start()
        except ListenError as error:
            self._give_up(str(error))
        except Exception as error:
            log.exception("could not start")
            self._give_up(f"could not start: {error!r}")

    def _announce_state(self, state: str, places: dict[str, str]) -> None:
        if not self._started:
            self._started = True
            log.info("this build is %s", BUILD)
        for label, place in {**places, "console": self._console_url}.items():
            if place is not None:
                self._announce(f"  {label:<10} {place}")
        self._announce(state)

    def hang_up(self) -> None:
        async def reload() -> None:
            with suppress(Invalid):  # The log has the cause.
                await self._reloader.reload("SIGHUP")

        begin(reload())

    # Stopping

    def _give_up(self, reason: str) -> None:
        self.failure = self.failure or reason
        self.stop()

    def stop(self) -> None:
        """Asking again changes nothing: the last commit is still waited for."""
        self._stopping = True
        with suppress(ReactorNotRunning):
            self._reactor.stop()

    def interrupt(self) -> None:
        """A second Ctrl-C ends the wait for ACKs, and nothing else."""
        for host in self._hosts:
            host.hurried = self._stopping
        self.stop()

    async def _wind_down(self) -> None:
        hosts = list(self._hosts)
        for host in hosts:
            host.left_uncommitted = False
        await self._placement.leave()
        if any(host.left_uncommitted for host in hosts):
            self.failure = self.failure or "stopped before its last changes were committed"
        self._logins.close()
        self._console.close()
        await within(self._reactor, CONSOLE_PATIENCE, self._console.when_idle)
        if self._started:
            log.info("stopped")

    # For the console's threads

    @property
    def settings(self) -> Settings:
        return self._reloader.settings

    def health(self) -> Health:
        return self._placement.health()

    def operations(self, host: str) -> Operations:
        return self._placement.operations(host)

    def hosts(self) -> list[HostInfo]:
        return self._placement.hosts()

    def nodes(self) -> list[NodeInfo]:
        return self._placement.nodes()

    def move(self, host: str, node: str, actor: str) -> HostInfo:
        return self._placement.move(host, node, actor)

    def reload(self, actor: str) -> Reloaded:
        answer: Answer[Reloaded] = Answer()

        async def reload() -> None:
            try:
                answer.give(await self._reloader.reload(f"by {actor}"))
            except Exception as error:
                answer.fail(error)

        self._reactor.callFromThread(lambda: begin(reload()))
        return answer.wait()


def _choose_placement(settings: Settings, parts: Parts) -> Placement:
    if settings.cluster.listen is None:
        return Standalone(parts)
    # A broker by itself is spared the memory of this code and of its libraries.
    from stompbroker.cluster.member import Member

    return Member(parts)
