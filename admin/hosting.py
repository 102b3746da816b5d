"""Hosts the console in the broker's process: Flask under Twisted, in threads of its own."""
# Most of twisted.web has no annotations.
# mypy: disable-error-code="no-untyped-call"

import json
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from twisted.python.threadpool import ThreadPool
from twisted.web.http import HTTPChannel
from twisted.web.resource import Resource
from twisted.web.server import Request, Site
from twisted.web.wsgi import WSGIResource

from stompbroker.admin.app import MAX_REQUEST_BODY, TOO_LARGE_PAGE, create_app
from stompbroker.admin.client_certificate import note_certificate
from stompbroker.admin.probes import PROBES
from stompbroker.admin.routing import path_segments
from stompbroker.admin.warm_up import compile_ahead
from stompbroker.config import HostPort
from stompbroker.operations.actions.jobs import MOST_RUNNING
from stompbroker.operations.node import Node
from stompbroker.server.certificates import Certificates
from stompbroker.server.descriptors import CONSOLE_RESERVE
from stompbroker.server.identity import Identities
from stompbroker.server.listeners import BuildProtocol, listen

# Threads are made as needed. A request may wait for each running count and each running action.
THREADS = 16 + 2 * MOST_RUNNING
MAX_CONNECTIONS = 512
# The next request must arrive whole within this many seconds.
REQUEST_PATIENCE = 30
# A download is given up if it is slower than this many bytes a second.
SLOWEST_READER = 50_000
_PROBES = {path.encode() for path in PROBES}


class Console:
    """Listens from start to stop, whether the broker serves or stands by."""

    def __init__(
        self, node: Node, identities: Identities, certificates: Certificates, reactor: Any
    ) -> None:
        self._identities = identities
        self._node = node
        self._certificates = certificates
        self._reactor = reactor
        self._workers = _Workers(reactor, THREADS)
        self._port: Any = None

    def open(self) -> str | None:
        """Returns the console's URL, unless it is switched off."""
        admin = self._node.settings.admin
        if admin.listen is None:
            return None
        app = create_app(self._node, self._identities)
        site = _Site(app, self._workers, self._reactor)
        build = self._with_tls(site) if admin.tls else site.buildProtocol
        self._port = listen(self._reactor, admin.listen, build, "[admin] listen", CONSOLE_RESERVE)
        self._workers.start()
        compile_ahead(app.jinja_env)
        app.extensions["process"].watch(self._reactor)
        bound = HostPort(admin.listen.host, self._port.getHost().port)
        # Browsers share cookies between the ports of a host, which may run several brokers.
        app.config["SESSION_COOKIE_NAME"] = f"stompbroker-{bound.port}"
        return f"{'https' if admin.tls else 'http'}://{bound}/"

    def _with_tls(self, site: Any) -> BuildProtocol:
        from twisted.protocols.tls import TLSMemoryBIOFactory

        @lru_cache(1)
        def factory(context: Any) -> Any:
            return TLSMemoryBIOFactory(context, False, site)

        def build(address: Any) -> Any:
            # Twisted's wrapper does not expect the site to refuse a connection, so this asks first.
            if site.is_full():
                return None
            return factory(self._certificates.contexts.console).buildProtocol(address)

        return build

    def close(self) -> None:
        """Requests under way go on; `when_idle` says when they have been answered."""
        if self._port is not None:
            self._port.stopListening()
            self._port = None

    def when_idle(self, done: Callable[[], None]) -> None:
        self._workers.when_idle(done)


class _Workers(ThreadPool):
    """These are daemon threads, so that one waiting for a stopped reactor cannot delay the exit."""

    threadFactory: Any = staticmethod(partial(threading.Thread, daemon=True))

    def __init__(self, reactor: Any, most: int) -> None:
        super().__init__(0, most, "console")
        self._reactor = reactor
        self._on_idle: Callable[[], None] | None = None
        self.unanswered = 0

    def callInThread(self, func: Callable[..., object], *args: Any, **kw: Any) -> None:
        def report(succeeded: bool, result: object) -> None:
            self._reactor.callFromThread(self._answered)

        self.unanswered += 1
        self.callInThreadWithCallback(report, func, *args, **kw)

    def _answered(self) -> None:
        self.unanswered -= 1
        if self._on_idle is not None:
            self.when_idle(self._on_idle)

    def when_idle(self, done: Callable[[], None]) -> None:
        self._on_idle = done if self.unanswered else None
        if not self.unanswered:
            done()


class _Request(Request):
    channel: Any
    content: Any
    postpath: Any

    def handleContentChunk(self, data: bytes) -> None:
        # A chunked body declares no length beforehand.
        if self.content.tell() + len(data) > MAX_REQUEST_BODY:
            self.channel.refuse_as_too_large()
        else:
            self.content.write(data)

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if self.channel.refused:
            return
        # WSGI spells - as _, so a client's X_Forwarded_For could replace its proxy's header.
        for name, _ in list(self.requestHeaders.getAllRawHeaders()):
            if b"_" in name:
                self.requestHeaders.removeHeader(name)
        # WSGI has no chunked bodies.
        self.requestHeaders.removeHeader(b"transfer-encoding")
        self.requestHeaders.setRawHeaders(b"content-length", [b"%d" % self.content.tell()])
        super().requestReceived(command, path, version)

    def render(self, resrc: Any) -> None:
        self.setHeader(b"server", b"stompbroker")
        self.postpath = path_segments(self.path)
        note_certificate(self)
        super().render(resrc)

    def write(self, data: bytes) -> None:
        # Leaving a page before it has loaded is no fault to log.
        if self.channel is not None:
            super().write(data)


class _Channel(HTTPChannel):
    """Twisted spools a whole body before the application sees it, so the cap is here."""

    site: "_Site"
    transport: Any
    refused = False
    # A URL may hold a long name and a long selector, each percent-encoded.
    MAX_LENGTH = totalHeadersSize = 64 * 1024

    def connectionMade(self) -> None:
        super().connectionMade()
        self.site.connections += 1

    def connectionLost(self, reason: Any = None) -> None:
        self.site.connections -= 1
        super().connectionLost(reason)

    def resetTimeout(self) -> None:
        """Arriving bytes do not extend the timeout, or a slow client could stay for ever."""

    def dataReceived(self, data: bytes) -> None:
        if not self.refused:
            super().dataReceived(data)

    def allHeadersReceived(self) -> None:
        if (self.length or 0) > MAX_REQUEST_BODY:
            self.refuse_as_too_large()
        else:
            super().allHeadersReceived()

    def rawDataReceived(self, data: bytes) -> None:
        if not self.refused:
            super().rawDataReceived(data)

    def refuse_as_too_large(self) -> None:
        """The rest is read and dropped, since closing on it would lose the answer to a reset."""
        if self.refused:
            return
        self.refused = True
        header = self.requests[-1].getHeader
        if b"text/html" in (header(b"accept") or b""):
            claimed = (header(b"x-forwarded-prefix") or b"").decode("latin-1")
            prefix = self.site.app.extensions["proxies"].prefix(self.getPeer().host, claimed)
            self.transport.write(
                b"HTTP/1.1 303 See Other\r\nConnection: close\r\nContent-Length: 0\r\n"
                b"Location: %s\r\n\r\n" % (prefix + TOO_LARGE_PAGE).encode()
            )
            return
        cause = f"the request's body is larger than {MAX_REQUEST_BODY} bytes"
        body = json.dumps({"error": cause}).encode()
        self.transport.write(
            b"HTTP/1.1 413 Content Too Large\r\nConnection: close\r\n"
            b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )

    def requestDone(self, request: Any) -> None:
        super().requestDone(request)
        if not self._handlingRequest or not self.persistent:
            self.setTimeout(REQUEST_PATIENCE + request.sentLength // SLOWEST_READER)


class _NoCertificate(Resource):
    """The handshake has refused a bad certificate, but let a client without one through."""

    def render(self, request: Any) -> bytes:
        request.setResponseCode(403)
        request.setHeader(b"content-type", b"application/json")
        cause = "tls_client_ca is set, so this needs a client certificate"
        return json.dumps({"error": cause}).encode()


class _Site(Site):
    protocol: Any = _Channel
    requestFactory = _Request
    noisy = False

    def __init__(self, app: Any, workers: _Workers, reactor: Any) -> None:
        resource = WSGIResource(reactor, workers, app)
        super().__init__(
            resource, timeout=REQUEST_PATIENCE, reactor=reactor, parsePOSTFormSubmission=False
        )
        self.app = app
        self._workers = workers
        # A health check never waits for the broker, so it must not queue behind those that do.
        self._checker = _Workers(reactor, 1)
        self._checker.start()
        self._health = WSGIResource(reactor, self._checker, app)
        self.connections = 0

    def getResourceFor(self, request: Any) -> Any:
        if request.path in _PROBES:
            return self._health
        unproved = request.isSecure() and request.transport.getPeerCertificate() is None
        if unproved and self.app.extensions["node"].settings.broker.tls_client_ca:
            return _NoCertificate()
        return self.resource

    def is_full(self) -> bool:
        # A request whose client has left still waits for a thread, so those count too.
        unanswered = self._workers.unanswered + self._checker.unanswered
        return max(self.connections, unanswered) >= MAX_CONNECTIONS

    def buildProtocol(self, addr: Any) -> Any:
        return None if self.is_full() else super().buildProtocol(addr)

    def acceptableProtocols(self) -> list[bytes]:
        return [b"http/1.1"]

    def log(self, request: Any) -> None:
        """There is no access log."""
