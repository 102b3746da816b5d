"""Bytes to frames, however the bytes are cut.

Chunks are never joined, so reading takes linear time. A common frame that lies whole in one chunk
takes a fast path, which slices it out. `PartialFrame` reads every other frame and raises every
error. The fast path must give the same result as it would.
"""

import re
from collections import deque
from collections.abc import Iterator
from typing import Final

from stompbroker.wire.frame import COMMANDS_WITH_BODY, Frame, FrameError, FrameLimits
from stompbroker.wire.headers import normalise_headers, split_lines
from stompbroker.wire.partial import PartialFrame

# Heart-beats are line ends, but one Swift client ends them with a NUL as if they were frames.
_BEATS = re.compile(rb"[\r\n\0]*")
_FREQUENT_COMMANDS: Final = frozenset(
    {"SEND", "MESSAGE", "RECEIPT", "ACK", "NACK", "BEGIN", "COMMIT", "SUBSCRIBE", "UNSUBSCRIBE"}
)
# An ACK with only an id is up to half of all frames.
_BARE_ACK: Final = "ACK\nid:"
_DEFAULT_LIMITS = FrameLimits()
_LF: Final = 10


class FrameReader:
    """`version` and `limits` may be replaced between two frames, also while iterating."""

    def __init__(self, limits: FrameLimits = _DEFAULT_LIMITS) -> None:
        self.version = "1.0"
        self.limits = limits
        self._chunks: deque[bytes] = deque()
        self._chunk_bytes = 0
        self._position = 0  # in the first chunk
        # The first chunk as Latin-1, since compiled code searches text much faster than bytes.
        self._text = ""
        self._partial: PartialFrame | None = None
        self._error: FrameError | None = None

    @property
    def buffered(self) -> int:
        """Bytes that were fed and have not yet come out as frames."""
        return self._chunk_bytes - self._position + (self._partial.size if self._partial else 0)

    @property
    def awaiting_nul(self) -> bool:
        """Whether a frame's headers have all come, but not the NUL that ends it."""
        return self._partial is not None and self._partial.headers_ended

    def feed(self, data: bytes) -> None:
        if data and self._error is None:
            self._chunks.append(data)
            self._chunk_bytes += len(data)

    def discard(self) -> None:
        """Let go of all that was fed, and of an error, whose traceback would keep some of it."""
        self._chunks.clear()
        self._chunk_bytes = self._position = 0
        self._text = ""
        self._partial = self._error = None

    def frames(self) -> Iterator[Frame]:
        """Yield the frames that are complete. After a `FrameError` there is only that error."""
        if self._error is not None:
            raise self._error
        # All state is in `self` at each yield, so the caller may abandon the generator there.
        chunks = self._chunks
        while chunks:
            chunk = chunks[0]
            frame = self._slice_frame(chunk) if self._partial is None else None
            if frame is None:
                frame = self._assemble_frame(chunk)
            elif self._position == len(chunk):
                self._drop_chunk()
            if frame is not None:
                yield frame

    def _drop_chunk(self) -> None:
        self._chunk_bytes -= len(self._chunks.popleft())
        self._position, self._text = 0, ""

    def _slice_frame(self, chunk: bytes) -> Frame | None:
        """The fast path. Returns None, having consumed nothing, if the frame needs the slow one."""
        if not self._text:
            self._text = chunk.decode("latin-1")
        text, start, limits = self._text, self._position, self.limits
        end = text.find("\0", start)
        if end < 0:
            return None
        if chunk[start] == _LF:
            start += 1
        blank = text.find("\n\n", start, end)
        if blank < 0 or blank - start > limits.max_header_size:
            return None
        head = text[start:blank]
        if not head.isascii():
            try:
                head = chunk[start:blank].decode()
            except UnicodeDecodeError:
                return None
        if end == blank + 2 and head.startswith(_BARE_ACK):
            ack_id = head.removeprefix(_BARE_ACK)
            if _reads_alike_in_every_version(ack_id):
                self._position = end + 1
                return "ACK", {"id": ack_id}, b""
        lines = head.split("\n")
        command = lines.pop(0)
        if command not in _FREQUENT_COMMANDS or "\r" in head or len(lines) > limits.max_headers:
            return None
        headers = split_lines(lines)
        if (" " in head or "\t" in head) if self.version == "1.0" else "\\" in head:
            headers = normalise_headers(headers, self.version)
        start, length = blank + 2, headers.get("content-length")
        if length is not None and length != str(end - start) and command in COMMANDS_WITH_BODY:
            # The NUL that was found may be part of the body.
            if not (length.isdigit() and length.isascii() and len(length) < 10):
                return None
            end = start + int(length)
            if end >= len(chunk) or chunk[end]:
                return None
        if end - start > limits.max_body:
            return None
        self._position = end + 1
        return command, headers, chunk[start:end]

    def _assemble_frame(self, chunk: bytes) -> Frame | None:
        """Read on to the end of a frame or of the chunk, whichever comes first."""
        if self._partial is None:
            beats = _BEATS.match(chunk, self._position)
            assert beats is not None
            self._position = beats.end()
        if self._position == len(chunk):
            self._drop_chunk()
            return None
        if self._partial is None:
            self._partial = PartialFrame(self.version, self.limits)
        try:
            frame, self._position = self._partial.read(chunk, self._position)
        except FrameError as error:
            self.discard()
            self._error = error
            raise
        if frame is not None:
            self._partial = None
        return frame


def _reads_alike_in_every_version(value: str) -> bool:
    return value.isprintable() and " " not in value and "\\" not in value
