"""The shared bodies that are in memory, so that each is there once and is recognised again.

`bytes` take no weak references. So a body is held here, and let go once its reference count shows
that nobody else has it.
"""

import sys

# Unused bodies are let go when this many bytes have been added, and at each `forget_unused`.
SPARE_BYTES = 16 << 20
# A body that is forgotten early is merely read or stored once more.
MOST_BODIES = 20_000


class KnownBodies:
    def __init__(self) -> None:
        self._bodies: dict[int, bytes] = {}
        self._keys: dict[int, int] = {}  # by the body's `id`
        self._added = 0

    def get(self, key: int) -> bytes | None:
        return self._bodies.get(key)

    def key_of(self, body: bytes | None) -> int:
        """The key under which this very object was read or written, or 0. Its row may be gone."""
        return self._keys.get(id(body), 0)

    def add(self, key: int, body: bytes) -> None:
        if self._added > SPARE_BYTES or len(self._bodies) >= MOST_BODIES:
            self.forget_unused()
        self._bodies.pop(self.key_of(body), None)
        self._bodies[key], self._keys[id(body)] = body, key
        self._added += len(body)

    def forget_unused(self) -> None:
        bodies = self._bodies
        # One reference is the dictionary's, and one is the argument.
        used = [key for key in bodies if sys.getrefcount(bodies[key]) > 2]
        self._bodies = {key: bodies[key] for key in used[-(MOST_BODIES * 3 // 4) :]}
        self._keys = {id(body): key for key, body in self._bodies.items()}
        self._added = 0
