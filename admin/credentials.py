"""Checks passwords for the console's threads, of which only a few may wait for a hash."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from werkzeug.exceptions import TooManyRequests

from stompbroker.server.guesses import Attempt, TooSoon, keep_latest
from stompbroker.server.identity import Identities, Proof

REMEMBER_FOR = 300.0
# Only this many threads may wait for a hash. The console has more, so that it still answers.
MAX_WAITING = 10
MAX_WAITING_PER_SOURCE = 6


class Credentials:
    def __init__(self, identities: Identities) -> None:
        self._identities = identities
        self._guesses = identities.guesses
        # Hashes are computed one at a time, because each takes a core and 32 MB.
        self._hashing = threading.Lock()
        self._lock = threading.Lock()  # This guards all the fields below.
        self._remembered: dict[bytes, tuple[Proof, float]] = {}
        self._waiting: Counter[str] = Counter()

    def check(self, name: str, password: str, address: str) -> Proof | None:
        """Raises TooManyRequests when it is too soon to try, be the password right or wrong."""
        attempt = self._guesses.attempt(address, name, password)
        proof = self._recall(attempt)
        try:
            self._guesses.begin(attempt, known_right=proof is not None)
        except TooSoon as refusal:
            raise TooManyRequests(str(refusal), retry_after=refusal.seconds) from None
        if proof is None:
            with self._hashing_slot(attempt.source):
                proof = self._recall(attempt) or self._hash(name, password, attempt)
        self._guesses.end(attempt, right=proof is not None)
        return proof

    def _recall(self, attempt: Attempt) -> Proof | None:
        with self._lock:
            proof, until = self._remembered.get(attempt.secret, (None, 0))
        holds = self._guesses.clock() < until and self._identities.users.proved_by(proof)
        return proof if holds else None

    def _hash(self, name: str, password: str, attempt: Attempt) -> Proof | None:
        if proof := self._identities.users.check(name, [password], attempt):
            with self._lock:
                until = self._guesses.clock() + REMEMBER_FOR
                keep_latest(self._remembered, attempt.secret, (proof, until))
        return proof

    @contextmanager
    def _hashing_slot(self, source: str) -> Iterator[None]:
        with self._lock:
            crowded = self._waiting.total() >= MAX_WAITING
            if crowded or self._waiting[source] >= MAX_WAITING_PER_SOURCE:
                raise TooManyRequests("too many sign-ins at once; try again", retry_after=1)
            self._waiting[source] += 1
        try:
            with self._hashing:
                yield
        finally:
            with self._lock:
                self._waiting -= Counter([source])
