"""Slows the guessing of passwords. One count serves all ports, so no port is a quicker way.

Rightful clients may share an address with one whose password is stale. So only a password that is
new counts as a guess, and a name that has signed in from an address is not slowed by other names.
"""

import hmac
import ipaddress
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from stompbroker.core.errors import Refused

Key = TypeVar("Key")
Value = TypeVar("Value")

MAX_ENTRIES = 10_000
# This many of a name's latest guesses are known again.
_GUESSES_KEPT = 8


class TooSoon(Refused):
    def __init__(self, seconds: int) -> None:
        super().__init__(f"too many failed sign-ins; try again in {seconds} s")
        self.seconds = seconds


class _Allowance(NamedTuple):
    """A leaky bucket: `burst` guesses at once, then one every `interval` seconds."""

    burst: int
    interval: float

    def wait(self, clear_at: float, now: float) -> float:
        return clear_at - now - (self.burst - 1) * self.interval

    def charge(self, clear_at: float, now: float) -> float:
        return max(clear_at, now) + self.interval


FOR_NAME = _Allowance(burst=5, interval=15.0)
FOR_SOURCE = _Allowance(burst=30, interval=2.0)


class Attempt(NamedTuple):
    """Names are kept only as digests too, since a password is often typed in their place."""

    source: str
    name: bytes
    secret: bytes  # a digest of the name and the password


@dataclass
class _Record:
    """The attempts on one name from one source."""

    clear_at: float
    has_signed_in: bool = False
    # Each has been charged to the name. Those that are also in `wrong` have been to the source.
    guesses: deque[bytes] = field(default_factory=lambda: deque(maxlen=_GUESSES_KEPT))
    wrong: deque[bytes] = field(default_factory=lambda: deque(maxlen=_GUESSES_KEPT))


class Guesses:
    """The reactor and the console's threads all call it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._key = secrets.token_bytes(32)
        self._lock = threading.Lock()
        self._records: dict[tuple[str, bytes], _Record] = {}
        self._source_clear_at: dict[str, float] = {}

    def attempt(self, address: str, name: str, password: str) -> Attempt:
        return Attempt(_source(address), self._digest(name), self._digest(name, password))

    def _digest(self, *parts: str) -> bytes:
        return hmac.digest(self._key, ascii(parts).encode(), "sha256")

    def begin(self, attempt: Attempt, *, known_right: bool) -> None:
        """Raises `TooSoon` for a right password too, or the refusal would tell it from a wrong one.

        A guess is charged before its check, so that many at once are no quicker than in turn.
        """
        with self._lock:
            now = self.clock()
            record = self._records.get(attempt[:2]) or _Record(now)
            if attempt.secret not in record.guesses:
                wait = FOR_NAME.wait(record.clear_at, now)
                if not record.has_signed_in:
                    clear_at = self._source_clear_at.get(attempt.source, now)
                    wait = max(wait, FOR_SOURCE.wait(clear_at, now))
                if wait > 0:
                    raise TooSoon(math.ceil(wait))
                if not known_right:
                    record.guesses.append(attempt.secret)
                    record.clear_at = FOR_NAME.charge(record.clear_at, now)
            record.has_signed_in |= known_right
            keep_latest(self._records, attempt[:2], record)

    def end(self, attempt: Attempt, *, right: bool) -> None:
        with self._lock:
            record = self._records.get(attempt[:2])
            if record is None or attempt.secret not in record.guesses:
                return
            if right:
                record.guesses.remove(attempt.secret)
                record.clear_at -= FOR_NAME.interval
                record.has_signed_in = True
            elif attempt.secret not in record.wrong:
                record.wrong.append(attempt.secret)
                now = self.clock()
                clear_at = FOR_SOURCE.charge(self._source_clear_at.get(attempt.source, now), now)
                keep_latest(self._source_clear_at, attempt.source, clear_at)


def keep_latest(entries: dict[Key, Value], key: Key, value: Value) -> None:
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > MAX_ENTRIES:
        del entries[next(iter(entries))]


def _source(address: str) -> str:
    """IPv6 addresses are grouped by /64, since one machine can use any address of its block."""
    try:
        parsed = ipaddress.ip_address(address.strip("[]"))
    except ValueError:  # A proxy need not know its client's address.
        return address
    if isinstance(parsed, ipaddress.IPv6Address):
        return str(parsed.ipv4_mapped or ipaddress.ip_network((int(parsed), 64), strict=False))
    return address
