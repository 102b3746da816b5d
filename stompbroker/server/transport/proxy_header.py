"""The PROXY protocol, in which a load balancer names its client before the client's first byte.

Twisted's own wrapper needs the header's start in one read, closes without a word, and cannot
half-close. So only its parsers are used, and the socket then goes to a link, with nothing between.
"""

import logging
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

from twisted.internet.protocol import Protocol, connectionDone
from twisted.protocols.haproxy._exceptions import InvalidProxyHeader
from twisted.protocols.haproxy._v1parser import V1Parser
from twisted.protocols.haproxy._v2parser import V2Parser
from twisted.python.failure import Failure

from stompbroker.config import HostPort
from stompbroker.server.transport.stream import StreamLink

log = logging.getLogger("stompbroker.server")

MISSING = "proxy_protocol is on, but no PROXY header came; connect through the proxy"
DAMAGED = "the PROXY header is not valid"
_V1_START = b"PROXY "
_V2_START = len(V2Parser.PREFIX)
_V2_LEAST = 16

# It is given the cause for which the connection is to be refused, if there is one.
BuildLink = Callable[[str | None], StreamLink]


class ProxyHeaderReader(Protocol):
    """The link is made at the client's first byte. So a health check costs no session."""

    transport: Any

    def __init__(self, build: BuildLink, reactor: Any, timeout: float) -> None:
        self._build = build
        self._timeout = timeout
        self._timer = reactor.callLater(timeout, self._timed_out)
        self._received = b""
        self._peer = ""
        self._has_header = False

    def connectionMade(self) -> None:
        proxy = self.transport.getPeer()
        self._peer = str(HostPort(proxy.host, proxy.port))

    def dataReceived(self, data: bytes) -> None:
        self._received += data
        refusal = None if self._has_header else self._read_header()
        if refusal or (self._has_header and self._received):
            self._timer.cancel()
            link: Any = self._build(refusal)
            self.transport.protocol = link
            link.peer = self._peer
            link.makeConnection(self.transport)
            link.dataReceived(self._received)

    def _read_header(self) -> str | None:
        """Takes the header off what was received, once it is whole. Returns what is wrong."""
        data = self._received
        try:
            if data.startswith(_V1_START):
                # Twisted wants a space after UNKNOWN, which HAProxy does not send.
                if data.startswith(b"PROXY UNKNOWN\r\n"):
                    data = data.replace(b"\r\n", b" \r\n", 1)
                header, rest = V1Parser().feed(data)
            elif data.startswith(V2Parser.PREFIX) and len(data) >= _V2_LEAST:
                header, rest = V2Parser().feed(data)
            else:
                begun = _V1_START.startswith(data) or V2Parser.PREFIX.startswith(data[:_V2_START])
                return None if begun else MISSING
            source: Any = header and header.source
            # A proxy's own connections and those from a Unix socket have no address.
            if hasattr(source, "host"):
                self._peer = _checked(source.host, source.port)
        except (InvalidProxyHeader, ValueError):
            return DAMAGED
        if rest is not None:
            self._has_header, self._received = True, rest
        return None

    def _timed_out(self) -> None:
        lacking = "not connected" if self._has_header else "no PROXY header"
        cause = f"{lacking} within connect_timeout ({self._timeout:g} s)"
        log.warning("closing the connection from %s: %s", self._peer, cause)
        self.transport.abortConnection()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if self._timer.active():
            self._timer.cancel()


def _checked(host: str, port: int) -> str:
    """Version 1 is text, and Twisted passes on whatever stands there."""
    address = ip_address(host.partition("%")[0])
    if not 0 <= port < 2**16:
        raise ValueError(port)
    return str(HostPort(str(getattr(address, "ipv4_mapped", None) or address), port))
