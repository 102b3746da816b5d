"""The frames that the client writes."""

from collections.abc import Mapping

import stomper

from stompbroker.wire import encode_frame, escape

VERSION = "1.2"

# The client sets these itself. A received message's headers can thus be sent on as they are.
_OWN_SEND_HEADERS = frozenset({"destination", "receipt", "transaction", "content-length"})


def pack(command: str, headers: Mapping[str, str], body: bytes = b"") -> bytes:
    """stomper builds every frame but SEND, because it cannot carry a binary body."""
    for name, value in headers.items():
        _check_header(command, name, value)
    if command == "SEND":
        return encode_frame(command, headers, body, VERSION)
    frame = stomper.Frame()
    frame.cmd = command
    if command == "CONNECT":
        frame.headers = headers
    else:
        frame.headers = {escape(k, VERSION): escape(v, VERSION) for k, v in headers.items()}
    return str(frame.pack()).encode()


def _check_header(command: str, name: str, value: str) -> None:
    if not isinstance(name, str) or not isinstance(value, str):
        raise TypeError(f"the name and value of header {name!r} must be str")
    if "\0" in name or "\0" in value:
        raise ValueError(f"header {name!r} holds a NUL, which STOMP cannot carry")
    if command == "CONNECT" and ("\n" in value or "\r" in value):
        raise ValueError(f"{name} holds a line break, which CONNECT cannot carry")


def prepare_send(
    destination: str, body: str | bytes, headers: Mapping[str, str] | None, *, native: bool
) -> tuple[dict[str, str], bytes]:
    """A SEND's headers and body. `native` says that the broker is stompbroker."""
    prepared = {"destination": destination}
    if not native:
        # Without this header, ActiveMQ confirms a message that a restart will lose.
        prepared["persistent"] = "true"
    prepared.update(item for item in (headers or {}).items() if item[0] not in _OWN_SEND_HEADERS)
    if isinstance(body, str):
        return prepared, body.encode()  # ActiveMQ treats a body without a length as text.
    if not isinstance(body, bytes):
        raise TypeError(f"a body is str or bytes, not {type(body).__name__}")
    prepared["content-length"] = str(len(body))
    return prepared, body
