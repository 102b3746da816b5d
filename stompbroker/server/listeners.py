"""The ports that STOMP clients connect to."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from twisted.internet.error import CannotListenError
from twisted.internet.protocol import Factory, Protocol

from stompbroker.config import HostPort
from stompbroker.server import descriptors
from stompbroker.server.certificates import Certificates
from stompbroker.server.reception import Reception
from stompbroker.server.transport.layers import Layer, LayeredLink, Send
from stompbroker.server.transport.stream import StreamLink

log = logging.getLogger("stompbroker.server")

BACKLOG = 4096
_WARNING_INTERVAL = 60.0
# This maps each listener's setting to its name in the start-up banner.
_KINDS = {
    "listen": "stomp",
    "tls_listen": "tls",
    "websocket_listen": "websocket",
    "websocket_tls_listen": "websocket-tls",
}

# It is given the peer's address, and returns None to close the connection.
BuildProtocol = Callable[[Any], Protocol | None]


class ListenError(Exception):
    """A port could not be opened. The text is one line."""


def listen(
    reactor: Any, address: HostPort, build: BuildProtocol, setting: str, reserve: int
) -> Any:
    """A connection is closed at once if it would leave fewer than `reserve` descriptors free."""
    factory = _Acceptor(build, setting, reserve, reactor.seconds)
    try:
        return reactor.listenTCP(address.port, factory, BACKLOG, address.host)
    except CannotListenError as error:
        cause = getattr(error.socketError, "strerror", None) or error.socketError
        raise ListenError(f"cannot listen on {address} ({setting}): {cause}") from None


class _Acceptor(Factory):
    noisy = False

    def __init__(
        self, build: BuildProtocol, setting: str, reserve: int, now: Callable[[], float]
    ) -> None:
        self._build = build
        self._setting = setting
        self._reserve = reserve
        self._now = now
        self._warned_at = -math.inf

    def buildProtocol(self, addr: object) -> Protocol | None:
        if descriptors.has_room(self._reserve):
            return self._build(addr)
        if self._now() - self._warned_at >= _WARNING_INTERVAL:
            self._warned_at = self._now()
            log.warning(
                "refusing connections (%s): the limit of %d open files is nearly reached",
                self._setting,
                descriptors.limit(),
            )
        return None


class Listeners:
    """They are open only while this broker serves, and reopen on the same port numbers."""

    def __init__(self, reception: Reception, certificates: Certificates, reactor: Any) -> None:
        self._reception = reception
        self._certificates = certificates
        self._reactor = reactor
        self._addresses = reception.settings.broker.listeners
        self._ports: list[Any] = []

    @property
    def is_open(self) -> bool:
        return bool(self._ports)

    @property
    def addresses(self) -> dict[str, str]:
        """Where each listens, by its name in the start-up banner."""
        known = self._addresses
        return {kind: str(known[setting]) for setting, kind in _KINDS.items() if setting in known}

    def open(self) -> None:
        if self._ports:
            return
        for setting, kind in _KINDS.items():
            if (address := self._addresses.get(setting)) is not None:
                build = self._link_builder(kind)
                port = listen(self._reactor, address, build, setting, descriptors.STOMP_RESERVE)
                self._ports.append(port)
                self._addresses[setting] = HostPort(address.host, port.getHost().port)

    def _link_builder(self, kind: str) -> BuildProtocol:
        """A layer's library is imported only if it is used, to keep an idle broker small."""
        reception, certificates = self._reception, self._certificates
        layers: list[Callable[[Send], Layer]] = []
        if "tls" in kind:
            from stompbroker.server.transport.tls import TlsLayer

            layers.append(lambda below: TlsLayer(certificates.for_clients, below))
        if "websocket" in kind:
            from stompbroker.server.transport.websocket import WebSocketLayer

            layers.append(
                lambda below: WebSocketLayer(reception.settings.broker.websocket_origins, below)
            )

        def link(refusal: str | None = None) -> StreamLink:
            greet = partial(reception.refuse, cause=refusal) if refusal else reception.open
            if layers:
                return LayeredLink(greet, reception.lobby, kind, layers)
            return StreamLink(greet, reception.lobby, kind)

        def build(address: object) -> Protocol:
            settings = reception.settings
            if not settings.broker.proxy_protocol:
                return link()
            from stompbroker.server.transport.proxy_header import ProxyHeaderReader

            return ProxyHeaderReader(link, self._reactor, settings.limits.connect_timeout)

        return build

    def close(self) -> None:
        while self._ports:
            self._ports.pop().stopListening()
