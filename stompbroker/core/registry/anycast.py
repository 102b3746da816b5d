"""The queues that take turns at what is sent to one name."""

from zlib import crc32

from stompbroker.core.delivery.queue.queue import Queue


class Anycast:
    def __init__(self) -> None:
        self.queues: list[Queue] = []
        self._turn = -1

    def pick(self, key: str) -> Queue:
        """Messages with one key meet in one queue, since only there are they compared."""
        if key:
            return self.queues[crc32(key.encode()) % len(self.queues)]
        self._turn = (self._turn + 1) % len(self.queues)
        return self.queues[self._turn]
