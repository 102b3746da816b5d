"""The ports that STOMP clients connect to."""

from collections.abc import Callable
from typing import Any

from twisted.internet.error import CannotListenError
from twisted.internet.protocol import Factory, Protocol

from stompbroker.config import Address, BrokerSettings
from stompbroker.server.sessions import Sessions
from stompbroker.server.stream import StreamLink

BACKLOG = 4096


class ListenError(Exception):
    """A port could not be opened. The text is one line."""


def listen(reactor: Any, address: Address, factory: Factory, setting: str) -> Any:
    factory.noisy = False
    try:
        return reactor.listenTCP(address.port, factory, BACKLOG, address.host)
    except CannotListenError as error:
        cause = getattr(error.socketError, "strerror", None) or error.socketError
        raise ListenError(f"cannot listen on {address} ({setting}): {cause}") from None


class _LinkFactory(Factory):
    def __init__(self, make_link: Callable[[], Protocol]) -> None:
        self._make_link = make_link

    def buildProtocol(self, addr: object) -> Protocol:
        return self._make_link()


class Listeners:
    """Open only while this broker serves. A port chosen by the system is kept for next time."""

    def __init__(self, settings: BrokerSettings, reactor: Any) -> None:
        self._reactor = reactor
        self._addresses = settings.listeners
        self._ports: list[Any] = []

    def open(self, sessions: Sessions) -> dict[str, str]:
        """Returns where each listens, by its name in the start-up banner."""
        opened = {}
        if (address := self._addresses.get("listen")) is not None:
            factory = _LinkFactory(lambda: StreamLink(sessions, "stomp"))
            port = listen(self._reactor, address, factory, "listen")
            self._ports.append(port)
            self._addresses["listen"] = Address(address.host, port.getHost().port)
            opened["stomp"] = str(self._addresses["listen"])
        return opened

    def close(self) -> None:
        while self._ports:
            self._ports.pop().stopListening()
