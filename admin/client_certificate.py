"""Carries the names in a client's certificate from its connection to the application."""

import json
from typing import Any

from flask import request

# Twisted builds the WSGI environment from headers alone. With no - or _ in it, this name has only
# one spelling there, so whatever the client sent under it is replaced.
_HEADER = "Stompbrokercertificate"


def note_certificate(twisted_request: Any) -> None:
    names: tuple[str, ...] = ()
    if twisted_request.isSecure():
        from stompbroker.server.transport.tls import certificate_names

        names = certificate_names(twisted_request.channel.transport.getHandle())
    twisted_request.requestHeaders.setRawHeaders(_HEADER, [json.dumps(names)])


def certificate_names() -> list[str]:
    names: list[str] = json.loads(request.headers.get(_HEADER, "[]"))
    return names
