"""Frames to bytes."""

from collections.abc import Mapping

from stompbroker.wire.frame import HANDSHAKE_COMMANDS
from stompbroker.wire.headers import encode_headers


def encode_frame(
    command: str, headers: Mapping[str, str], body: bytes = b"", version: str = "1.2"
) -> bytes:
    """One frame, ending in NUL and exactly one LF: some clients can read nothing else."""
    if "content-length" in headers or 0 in body:
        # It goes first, because Ruby's client takes the first name that ends in "content-length".
        headers = {"content-length": "", **headers}
        headers["content-length"] = str(len(body))
    lines = encode_headers(headers, "1.0" if command in HANDSHAKE_COMMANDS else version)
    return b"".join((command.encode(), b"\n", lines, b"\n", body, b"\0\n"))
