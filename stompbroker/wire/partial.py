"""One frame, put together piece by piece. Each limit is checked before the piece is kept."""

import io
import re

from stompbroker.wire.frame import (
    COMMANDS_WITH_BODY,
    HANDSHAKE_COMMANDS,
    Frame,
    FrameError,
    FrameLimits,
)
from stompbroker.wire.headers import normalise_headers, split_lines

_LINE_END = re.compile(rb"[\n\0]")
# An unfinished command line matches too, so another protocol is refused at its first wrong byte.
_COMMAND_LINE = re.compile(rb"[A-Za-z][A-Za-z0-9_-]{0,31}[ \t]{0,8}\r?")
_LONGEST_COMMAND_LINE = 41
_HTTP_REQUEST = re.compile(rb"(GET|HEAD|POST|PUT|DELETE|OPTIONS|PRI) [/*]|HTTP/")
_TLS_RECORD = (b"\x15", b"\x16")
_LENGTH = re.compile(r"[ \t]*\+?([0-9]+)[ \t\r]*")


class PartialFrame:
    def __init__(self, version: str, limits: FrameLimits) -> None:
        self.size = 0
        self._version = version
        self._limits = limits
        self._command = ""
        self._strips_cr = True
        self._line = bytearray()
        self._lines: list[bytes] = []
        self._headers: dict[str, str] | None = None  # None until the last header has been read
        self._length: int | None = None
        self._body = io.BytesIO()  # grows in place, and `getvalue` does not copy

    @property
    def headers_ended(self) -> bool:
        return self._headers is not None

    def read(self, chunk: bytes, start: int) -> tuple[Frame | None, int]:
        """Take bytes from `start` on. Returns the frame if it has ended, and where to go on."""
        frame, position = None, start
        while frame is None and position < len(chunk):
            if self._headers is None:
                position = self._read_line(chunk, position)
                continue
            position = self._read_body(chunk, position)
            if position < len(chunk):
                frame = self._command, self._headers, self._body.getvalue()
                position += 1
        self.size += position - start
        return frame, position

    def _read_line(self, chunk: bytes, start: int) -> int:
        longest = self._limits.max_header_size if self._command else _LONGEST_COMMAND_LINE
        # Read two bytes past the limit: the first of them may be the CR of a line that fits.
        stop = min(len(chunk), start + longest + 2 - len(self._line))
        line_end = _LINE_END.search(chunk, start, stop)
        end = line_end.start() if line_end else stop
        self._line += chunk[start:end]
        if not self._command:
            self._check_command()
        elif len(self._line) - self._line.endswith(b"\r") > longest:
            raise self._error(f"a header is longer than max_header_size ({longest} bytes)")
        if line_end is None:
            return end
        self._end_line()
        if chunk[end]:
            return end + 1
        # NUL may end the headers, as in stomper's DISCONNECT. It stays unread, and ends the body.
        if self._headers is None:
            self._end_headers()
        if self._length:
            raise self._error("the frame ends before the body that content-length announces")
        return end

    def _check_command(self) -> None:
        if _COMMAND_LINE.fullmatch(self._line):
            return
        if self._line.startswith(_TLS_RECORD):
            raise FrameError("expected a STOMP command but got TLS, on a connection without it")
        if _HTTP_REQUEST.match(self._line):
            raise FrameError("expected a STOMP command but got HTTP")
        raise FrameError("expected a STOMP command at the start of a frame")

    def _end_line(self) -> None:
        line = bytes(self._line)
        self._line.clear()
        if not self._command:
            self._command = line.decode().rstrip()
            # On 1.1 CR has no escape and is data, unless this frame's lines end in CRLF.
            self._strips_cr = self._version != "1.1" or line.endswith(b"\r")
        elif line in (b"", b"\r"):
            self._end_headers()
        elif len(self._lines) < self._limits.max_headers:
            self._lines.append(line.removesuffix(b"\r") if self._strips_cr else line)
        else:
            raise self._error(f"more headers than max_headers ({self._limits.max_headers})")

    def _end_headers(self) -> None:
        try:
            self._headers = self._decode_lines("strict")
        except UnicodeDecodeError:
            raise self._error("a header is not valid UTF-8") from None
        if "content-length" not in self._headers or self._command not in COMMANDS_WITH_BODY:
            return
        number = _LENGTH.fullmatch(self._headers["content-length"])
        if number is None:
            raise self._error("content-length is not a number of bytes")
        # `int` refuses thousands of digits, and twenty are past any limit already.
        self._length = int(number[1].lstrip("0")[:20] or "0")
        self._check_body_size(self._length)

    def _decode_lines(self, errors: str) -> dict[str, str]:
        headers = split_lines([line.decode("utf-8", errors) for line in self._lines])
        return (
            headers
            if self._command in HANDSHAKE_COMMANDS
            else normalise_headers(headers, self._version)
        )

    def _read_body(self, chunk: bytes, start: int) -> int:
        """Returns where the frame's NUL is, or the length of the chunk if it is not there."""
        if self._length is None:
            end = chunk.find(0, start)
            if end < 0:
                end = len(chunk)
            self._check_body_size(self._body.tell() + end - start)
        else:
            end = min(len(chunk), start + self._length - self._body.tell())
            if end < len(chunk) and chunk[end]:
                raise self._error(f"no NUL follows the {self._length} bytes of content-length")
        self._body.write(memoryview(chunk)[start:end])
        return end

    def _check_body_size(self, size: int) -> None:
        if size > self._limits.max_body:
            raise self._error(f"the body is larger than max_body ({self._limits.max_body} bytes)")

    def _error(self, message: str) -> FrameError:
        return FrameError(message, self._decode_lines("replace").get("receipt"))
