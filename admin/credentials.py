"""Checks passwords for the console's threads, so that guessing is slow and locks nobody out."""

import hmac
import ipaddress
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager

from werkzeug.exceptions import TooManyRequests

from stompbroker.config import User
from stompbroker.passwords import verify_password

REMEMBER_FOR = 300.0
# Only this many threads may wait for a hash. The console has more, so that it still answers.
MAX_WAITING = 10
MAX_WAITING_PER_SOURCE = 6
MAX_ENTRIES = 10_000


class _Throttle:
    """A leaky bucket for each key: `burst` failures at once, then one every `interval` seconds."""

    def __init__(self, burst: int, interval: float) -> None:
        self._burst_time = (burst - 1) * interval
        self._interval = interval
        self._clear_at: dict[Hashable, float] = {}

    def wait(self, key: Hashable, now: float) -> float:
        return self._clear_at.get(key, now) - now - self._burst_time

    def charge(self, key: Hashable, now: float) -> None:
        self._clear_at[key] = max(self._clear_at.pop(key, now), now) + self._interval
        _drop_oldest_if_full(self._clear_at)


def _drop_oldest_if_full(entries: dict[Hashable, float]) -> None:
    if len(entries) > MAX_ENTRIES:
        del entries[next(iter(entries))]


def _source(address: str) -> str:
    """IPv6 addresses are grouped by /64, since one machine can use any address of its block."""
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        return str(parsed.ipv4_mapped or ipaddress.ip_network((int(parsed), 64), strict=False))
    return address


class Credentials:
    """Failures are limited by source address, so a guesser cannot lock a user out elsewhere."""

    def __init__(
        self, users: Mapping[str, User], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._users = users
        self._clock = clock
        self._key = secrets.token_bytes(32)
        # Hashes are computed one at a time, because each takes a core and 32 MB.
        self._hashing = threading.Lock()
        self._lock = threading.Lock()  # This guards all the fields below.
        self._for_name = _Throttle(burst=5, interval=15.0)
        self._for_source = _Throttle(burst=30, interval=2.0)
        self._remembered: dict[Hashable, float] = {}
        self._waiting: Counter[str] = Counter()

    def reconfigure(self, users: Mapping[str, User]) -> None:
        self._users = users

    def check(self, name: str, password: str, address: str) -> User | None:
        """Raises TooManyRequests without looking at the password, when it is too soon to try."""
        source = _source(address)
        user = self._users.get(name)
        name_key, password_key = (
            self._digest(source, name),
            self._digest(source, name, password, user.password_hash if user else ""),
        )
        if self._is_remembered(source, name_key, password_key):
            return user
        with self._hashing_slot(source, name_key):
            if self._is_remembered(source, name_key, password_key):
                return user
            # An unknown name is hashed too, so that timing does not reveal which names exist.
            hashed = (user or next(iter(self._users.values()))).password_hash
            right = verify_password(password, hashed) and user is not None
            with self._lock:
                if right:
                    self._remembered[password_key] = self._clock() + REMEMBER_FOR
                    _drop_oldest_if_full(self._remembered)
                else:
                    self._charge(source, name_key)
        return user if right else None

    def _digest(self, *parts: str) -> bytes:
        return hmac.digest(self._key, ascii(parts).encode(), "sha256")

    def _is_remembered(self, source: str, name_key: bytes, password_key: bytes) -> bool:
        """The throttle comes first, or a remembered password could be guessed at full speed."""
        with self._lock:
            now = self._clock()
            wait = max(self._for_name.wait(name_key, now), self._for_source.wait(source, now))
            if wait > 0:
                seconds = math.ceil(wait)
                cause = f"too many failed sign-ins; try again in {seconds} s"
                raise TooManyRequests(cause, retry_after=seconds)
            return self._remembered.get(password_key, now) > now

    def _charge(self, source: str, name_key: bytes) -> None:
        self._for_name.charge(name_key, self._clock())
        self._for_source.charge(source, self._clock())

    @contextmanager
    def _hashing_slot(self, source: str, name_key: bytes) -> Iterator[None]:
        with self._lock:
            crowded = self._waiting.total() >= MAX_WAITING
            if crowded or self._waiting[source] >= MAX_WAITING_PER_SOURCE:
                # This answer reveals that the password is not a remembered one, so it counts
                # as a failed guess.
                self._charge(source, name_key)
                raise TooManyRequests("too many sign-ins at once; try again", retry_after=1)
            self._waiting[source] += 1
        try:
            with self._hashing:
                yield
        finally:
            with self._lock:
                self._waiting -= Counter([source])
