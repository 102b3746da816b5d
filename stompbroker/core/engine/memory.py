"""Counts the bytes that the broker holds. `registry/memory_relief.py` frees them."""


class Memory:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0  # by messages in queues and in topic subscribers' backlogs
        self.spilling = 0  # of `used`, on its way to the store
        self.in_flight = 0  # of `used`, delivered and not yet settled
        self.lagging = 0  # of `used`, in topic subscribers' backlogs
        self.buffered = 0  # beside `used`: in half-received frames and open transactions
        self._large_bodies: dict[int, int] = {}  # how many messages share each, by its `id`

    @property
    def exhausted(self) -> bool:
        """Whether waiting messages have used up their share.

        That is at least half of the limit, so that slow consumers, who hold their messages for
        long, never shrink the pages of other queues.
        """
        kept = self.used - self.spilling
        return kept > self.limit and kept - self.in_flight > self.limit // 2

    def share_body(self, body: bytes) -> int:
        """A counted message has this large body. Returns the bytes that were counted before."""
        holders = self._large_bodies[id(body)] = self._large_bodies.get(id(body), 0) + 1
        return len(body) if holders > 1 else 0

    def unshare_body(self, body: bytes) -> int:
        """The reverse. Returns the bytes that stay, because other messages have them."""
        if holders := self._large_bodies.pop(id(body)) - 1:
            self._large_bodies[id(body)] = holders
        return len(body) if holders else 0
