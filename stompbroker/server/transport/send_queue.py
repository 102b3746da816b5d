"""A large frame on its way to one socket, and what was written after it."""

from collections import deque
from collections.abc import Iterator

from stompbroker.core.engine.memory import Memory


class SendQueue:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._entries: deque[tuple[Iterator[int], int]] = deque()
        self.unsent = 0

    def add(self, sending: Iterator[int], size: int, own_bytes: int) -> None:
        """Each step of `sending` yields its count of bytes. No shared body is in `own_bytes`."""
        self._entries.append((sending, own_bytes))
        self.unsent += size
        self._memory.unsent += own_bytes

    def send_next(self) -> bool:
        """False if nothing was left."""
        while self._entries:
            if (sent := next(self._entries[0][0], None)) is not None:
                self.unsent -= sent
                return True
            self._remove_first()
        return False

    def clear(self) -> None:
        while self._entries:
            self._remove_first()

    def _remove_first(self) -> None:
        self._memory.unsent -= self._entries.popleft()[1]
