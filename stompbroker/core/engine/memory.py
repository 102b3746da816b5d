"""Counts the bytes that the broker holds. `registry/memory_relief.py` frees them."""

from weakref import WeakSet, WeakValueDictionary

from mypy_extensions import mypyc_attr


@mypyc_attr(weakrefs=True)
class SharedBody:
    """A large body on its way to sockets. It is counted for as long as one of them refers to it."""

    def __init__(self, body: bytes) -> None:
        self.body = body
        self.text_upto: int | None = 0  # how far it is known to be UTF-8; None if it is not


class Memory:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0  # by messages in queues and in topic subscribers' backlogs
        self.spilling = 0  # of `used`, on its way to the store
        self.in_flight = 0  # of `used`, delivered and not yet settled
        self.lagging = 0  # of `used`, in topic subscribers' backlogs
        self.replaying = 0  # of `used`, read from the archive for subscribers that catch up
        self.buffered = 0  # beside `used`: in half-received frames and open transactions
        self._large_bodies: dict[int, int] = {}  # how many messages share each, by its `id`
        self.unsent = 0  # beside `used`: queued for sockets, apart from large bodies
        self._sending: WeakSet[SharedBody] = WeakSet()
        self._sending_by_message: WeakValueDictionary[str, SharedBody] = WeakValueDictionary()
        # Closed connections and deleted destinations that the cycle collector has yet to free.
        self.departed: WeakSet[object] = WeakSet()

    @property
    def total(self) -> int:
        """All that is held for clients."""
        bodies = (shared.body for shared in self._sending)
        sending = sum(len(body) for body in bodies if id(body) not in self._large_bodies)
        return self.used + self.buffered + self.unsent + sending

    def body_to_send(self, message_id: str, body: bytes) -> SharedBody:
        """Copies of one message share it, even if each was read from the store on its own."""
        shared = self._sending_by_message.get(message_id)
        if shared is None or shared.body != body:
            shared = self._sending_by_message[message_id] = SharedBody(body)
            self._sending.add(shared)
        return shared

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
