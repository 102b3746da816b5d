"""Where the clients of all listeners arrive, and wait if their host is between two nodes."""

import logging
from collections.abc import Callable, Collection
from typing import Protocol

from stompbroker.config import Settings, User
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import Refused
from stompbroker.server import handshake
from stompbroker.server.greeter import Greeter
from stompbroker.server.lobby import Lobby
from stompbroker.server.logins import Logins
from stompbroker.server.transport.link import Link

log = logging.getLogger("stompbroker.server")

# A refused connection stays a moment to read its ERROR. Past this many, they are just dropped.
MOST_REFUSED = 100
# A client waits this many seconds for its host to be served, which outlasts a move or a takeover.
HOST_PATIENCE = 4.0


class Place(Protocol):
    """Where a host's clients go."""

    def take(self, greeter: Greeter) -> None:
        """It may raise `Refused`."""


class Places(Protocol):
    def place_of(self, host: str, relayed: bool) -> Place | None:
        """None while nobody serves the host. A relayed client is never relayed again."""

    @property
    def declared_by_nodes(self) -> Collection[str]:
        """The hosts in any live node's settings, which may differ from this one's."""

    @property
    def connections(self) -> int: ...


class Reception:
    places: Places

    def __init__(self, settings: Settings, lobby: Lobby, logins: Logins) -> None:
        self.lobby = lobby
        self.logins = logins
        self._greeters: dict[Greeter, None] = {}
        self._refused: set[Greeter] = set()
        self._waiting: dict[str, dict[Greeter, None]] = {}  # by host
        self._patience: set[Greeter] = set()  # those whose time to wait is running
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        self.settings = settings
        self.logins.reconfigure(settings)
        usual = settings.limits.max_connections
        self._most = sum(host.max_connections or usual for host in settings.hosts.values())

    def open(self, link: Link, host: str | None = None) -> Greeter:
        if len(self._greeters) + self.places.connections >= self._most:
            return self.refuse(
                link, f"there are already max_connections ({self._most}) connections"
            )
        greeter = Greeter(self, link, host)
        self._greeters[greeter] = None
        return greeter

    def refuse(self, link: Link, cause: str) -> Greeter:
        greeter = Greeter(self, link)
        greeter.fail(cause)
        if len(self._refused) < MOST_REFUSED:
            self._refused.add(greeter)
        else:
            link.abort()
        return greeter

    def choose_host(self, user: User | None, headers: dict[str, str]) -> str:
        return handshake.choose_host(self.settings, user, headers, self.places.declared_by_nodes)

    def seat(self, greeter: Greeter) -> None:
        assert greeter.host is not None
        if (place := self.places.place_of(greeter.host, greeter.relayed)) is None:
            # A relayed client's host has just left, and the client only has to connect again.
            (Greeter.shut_down if greeter.relayed else self.keep_waiting)(greeter)
            return
        try:
            place.take(greeter)
        except Refused as refusal:
            greeter.fail(str(refusal))
        except Exception:
            log.exception("a frame from %s could not be handled", greeter.link.peer)
            greeter.fail("the broker could not handle this frame; see its log")

    def keep_waiting(self, greeter: Greeter) -> None:
        """It is seated again at the next `places_changed`."""
        assert greeter.host is not None
        self._waiting.setdefault(greeter.host, {})[greeter] = None
        if greeter not in self._patience:
            self._patience.add(greeter)
            self.lobby.agenda.later(HOST_PATIENCE, _giving_up(greeter))

    def places_changed(self) -> None:
        for host in list(self._waiting):
            if self.places.place_of(host, False) is not None:
                self.lobby.agenda.spawn(self._seat_all(list(self._waiting.pop(host))))
        self.lobby.agenda.advance()

    def _seat_all(self, greeters: list[Greeter]) -> Steps:
        for greeter in greeters:
            if not greeter.ended:
                self.seat(greeter)
            yield None

    def forget(self, greeter: Greeter) -> None:
        self._greeters.pop(greeter, None)
        self._refused.discard(greeter)
        self._patience.discard(greeter)
        self._waiting.get(greeter.host or "", {}).pop(greeter, None)

    def dismiss(self) -> None:
        """With no ERROR, since clients only have to try again or elsewhere."""
        for greeter in list(self._greeters):
            greeter.shut_down()


def _giving_up(greeter: Greeter) -> Callable[[], None]:
    return lambda: greeter.fail(f"the host {greeter.host} is not being served; try again shortly")
