"""A frame whose body is not copied for each receiver, but sent in pieces from one object."""

import codecs
from collections.abc import Generator, Iterator
from typing import NamedTuple

from stompbroker.core.engine.memory import SharedBody

PIECE = 64 * 1024
_END = b"\0\n"


class LargeFrame(NamedTuple):
    head: bytes  # up to and with the blank line
    shared: SharedBody

    @property
    def size(self) -> int:
        return len(self.head) + len(self.shared.body) + len(_END)

    def pieces(self) -> Iterator[bytes]:
        """The head and the end go with a piece of the body, which saves two system calls."""
        body, head = self.shared.body, self.head
        for start in range(0, len(body), PIECE):
            end = _END if start + PIECE >= len(body) else b""
            yield head + body[start : start + PIECE] + end
            head = b""

    def is_text(self) -> Generator[int, None, bool]:
        """Whether it is valid UTF-8, as a head always is. Yields 0 where it may be interrupted."""
        shared = self.shared
        while shared.text_upto is not None and shared.text_upto < len(shared.body):
            start = shared.text_upto
            piece, last = shared.body[start : start + PIECE], start + PIECE >= len(shared.body)
            try:
                shared.text_upto += codecs.utf_8_decode(piece, "strict", last)[1]
            except UnicodeDecodeError:
                shared.text_upto = None
            yield 0
        return shared.text_upto is not None
