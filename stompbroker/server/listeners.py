"""The ports that STOMP clients connect to."""

from collections.abc import Callable
from functools import partial
from typing import Any

from twisted.internet.error import CannotListenError
from twisted.internet.protocol import Factory, Protocol

from stompbroker.config import BrokerSettings, HostPort
from stompbroker.server.sessions import Sessions
from stompbroker.server.transport.layers import Layer, LayeredLink, Send
from stompbroker.server.transport.stream import StreamLink

BACKLOG = 4096
# Each listener's setting, and its name in the start-up banner.
_KINDS = {
    "listen": "stomp",
    "tls_listen": "tls",
    "websocket_listen": "websocket",
    "websocket_tls_listen": "websocket-tls",
}


class ListenError(Exception):
    """A port could not be opened. The text is one line."""


def listen(reactor: Any, address: HostPort, factory: Factory, setting: str) -> Any:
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
        self._settings = settings
        self._reactor = reactor
        self._addresses = settings.listeners
        self._ports: list[Any] = []

    def open(self, sessions: Sessions) -> dict[str, str]:
        """Returns where each listens, by its name in the start-up banner."""
        opened = {}
        for setting, kind in _KINDS.items():
            if (address := self._addresses.get(setting)) is not None:
                factory = _LinkFactory(self._link_maker(sessions, kind))
                port = listen(self._reactor, address, factory, setting)
                self._ports.append(port)
                self._addresses[setting] = HostPort(address.host, port.getHost().port)
                opened[kind] = str(self._addresses[setting])
        return opened

    def _link_maker(self, sessions: Sessions, kind: str) -> Callable[[], Protocol]:
        """A layer's library is imported only if it is used, to keep an idle broker small."""
        layers: list[Callable[[Send], Layer]] = []
        if "tls" in kind:
            from stompbroker.server.transport.tls import TlsLayer, server_context

            layers.append(partial(TlsLayer, server_context(self._settings)))
        if "websocket" in kind:
            from stompbroker.server.transport.websocket import WebSocketLayer

            layers.append(partial(WebSocketLayer, self._settings.websocket_origins))
        if layers:
            return partial(LayeredLink, sessions, kind, layers)
        return partial(StreamLink, sessions, kind)

    def close(self) -> None:
        while self._ports:
            self._ports.pop().stopListening()
