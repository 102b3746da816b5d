"""What a frame is, how large it may be, and how reading one fails."""

from dataclasses import dataclass

Frame = tuple[str, dict[str, str], bytes]
"""Command, headers, body. A plain tuple, since one is made for every message."""

# These are exchanged before a version is agreed, so nothing in them is escaped.
HANDSHAKE_COMMANDS = frozenset({"CONNECT", "STOMP", "CONNECTED"})
# On any other frame content-length is ignored: some PHP clients copy a MESSAGE's into its ACK.
COMMANDS_WITH_BODY = frozenset({"SEND", "MESSAGE", "ERROR"})


@dataclass(frozen=True, slots=True)
class FrameLimits:
    max_body: int = 100 * 1024 * 1024
    max_headers: int = 1000
    max_header_size: int = 10240  # bytes in one `name:value` line


class FrameError(Exception):
    """Input that is not a frame, or passes a limit. The message never quotes a header's value."""

    def __init__(self, message: str, receipt: str | None = None) -> None:
        super().__init__(message)
        self.receipt = receipt
