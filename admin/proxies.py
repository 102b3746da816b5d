"""Reverse proxies. Their `X-Forwarded-` headers count only if `trusted_proxies` names them."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import request
from werkzeug.exceptions import BadRequest
from werkzeug.middleware.proxy_fix import ProxyFix

from stompbroker.config.values import Network

# Nothing that could end a cookie's path, or make a link lead to another site.
_PREFIX = re.compile(r"(/[\w~-][\w.~-]*)*/?", re.ASCII)
_BAD_PREFIX = "X-Forwarded-Prefix must be a path such as /broker, of letters, digits and -._~"
_PORT = re.compile(r"\[(.*)\](?::\d+)?|([\d.]+):\d+")


class TrustedProxies:
    """WSGI middleware. The application then sees each request as its client made it."""

    def __init__(self, app: WSGIApplication, trusted: Callable[[], Sequence[Network]]) -> None:
        self._app = app
        self._trusted = trusted
        self._fixed = ProxyFix(self._checked, x_for=0, x_proto=1, x_host=1, x_port=1, x_prefix=1)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if not self._trusts(environ.get("REMOTE_ADDR", "")):
            return self._app(environ, start_response)
        # ProxyFix takes a fixed number of hops, and whatever text stands there.
        for hop in reversed(environ.get("HTTP_X_FORWARDED_FOR", "").split(",")):
            if (client := _address(hop)) is None:
                break
            environ["REMOTE_ADDR"] = str(client)
            if not self._trusts(hop):
                break
        return self._fixed(environ, start_response)

    def prefix(self, sender: str, header: str) -> str:
        """For an answer that is given before the request reaches the application."""
        return header.rstrip("/") if self._trusts(sender) and _PREFIX.fullmatch(header) else ""

    def _trusts(self, sender: str) -> bool:
        address = _address(sender) if (trusted := self._trusted()) else None
        return address is not None and any(address in network for network in trusted)

    def _checked(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        usable = _PREFIX.fullmatch(environ.get("SCRIPT_NAME", ""))
        return (self._app if usable else BadRequest(_BAD_PREFIX))(environ, start_response)


def _address(text: str) -> IPv4Address | IPv6Address | None:
    """Some proxies add the client's port, and some write `unknown`."""
    if with_port := _PORT.fullmatch(text := text.strip()):
        text = with_port[1] or with_port[2] or ""
    with suppress(ValueError):
        address = ip_address(text.partition("%")[0])
        return getattr(address, "ipv4_mapped", None) or address
    return None


def host_headers() -> list[str]:
    """The host that the client asked for, and the request's own Host if a proxy replaced that."""
    own = request.environ.get("werkzeug.proxy_fix.orig", {}).get("HTTP_HOST")
    return [request.host, own] if own else [request.host]
