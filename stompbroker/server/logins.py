"""Who a CONNECT is from. Hashes are slow on purpose, so they are checked off the reactor.

One thread checks them, one at a time, so a rush of logins takes one core at most. A crowd with
the same password costs one check: identical attempts share it, and a right one is remembered.
"""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from stompbroker.config import Settings, User
from stompbroker.core.errors import Refused, quoted
from stompbroker.server.guesses import Attempt, keep_latest
from stompbroker.server.identity import Identities, Proof
from stompbroker.wire.headers import normalise_headers

log = logging.getLogger("stompbroker.server")

Post = Callable[[Callable[[], None]], None]
# It is given None for an anonymous client.
Done = Callable[[User | Refused | None], None]

# Only this many different attempts may wait for their check, in all and from one host.
MOST_WAITING = 200
MOST_WAITING_PER_HOST = 50
# Clients that shared a check are answered in batches, so that deliveries go on in between.
ANSWER_BATCH = 100


class Logins:
    def __init__(self, settings: Settings, post: Post) -> None:
        self._post = post
        self._checker = ThreadPoolExecutor(1, "logins")
        self.identities = Identities(settings.users)
        self._anonymous_allowed = settings.anonymous_allowed
        # Both are keyed by an attempt's secret.
        self._remembered: dict[bytes, Proof] = {}
        self._waiting: dict[bytes, list[tuple[Attempt, Done]]] = {}
        self._waiting_from: Counter[str] = Counter()

    def reconfigure(self, settings: Settings) -> None:
        self._anonymous_allowed = settings.anonymous_allowed
        self.identities.reconfigure(settings.users)

    def check(
        self, headers: dict[str, str], peer: str, certificate: Sequence[str], done: Done
    ) -> None:
        """`done` is called on the reactor, at once if no password counts. It may raise `Refused`.

        A login that is no user's name yields to the certificate: many libraries always send one.
        """
        users, given = self.identities.users, headers.get("login", "")
        login = next((name for name in _spellings(given) if name in users.by_name), None)
        if certificate and (user := users.certified(certificate, login)):
            done(user)
        elif login is None and self._anonymous_allowed:
            done(None)
        elif certificate and not given:
            names = ", ".join(map(quoted, certificate[:5]))
            raise Refused(f"no login was given, and no user has the certificate {names}")
        else:
            address = peer.rpartition(":")[0]
            self._check_password(login or given, headers.get("passcode", ""), address, done)

    def _check_password(self, login: str, passcode: str, address: str, done: Done) -> None:
        users, guesses = self.identities.users, self.identities.guesses
        attempt = guesses.attempt(address, login, passcode)
        user = users.proved_by(self._remembered.get(attempt.secret))
        guesses.begin(attempt, known_right=user is not None)
        if user is not None:
            self._post(partial(done, user))
        elif attempt.secret in self._waiting:
            self._waiting[attempt.secret].append((attempt, done))
        elif (
            len(self._waiting) >= MOST_WAITING
            or self._waiting_from[attempt.source] >= MOST_WAITING_PER_HOST
        ):
            raise Refused("too many logins are waiting; try again shortly")
        else:
            self._waiting[attempt.secret] = [(attempt, done)]
            self._waiting_from[attempt.source] += 1
            self._checker.submit(self._verify, login, passcode, attempt)

    def _verify(self, login: str, passcode: str, attempt: Attempt) -> None:
        """This runs on the checking thread."""
        users = self.identities.users
        try:
            proof = users.check(login, _spellings(passcode), attempt)
        except (MemoryError, ValueError) as error:
            log.error("a password could not be checked: %s", type(error).__name__)
            proof = None
        self._post(partial(self._checked, attempt, proof))

    def _checked(self, attempt: Attempt, proof: Proof | None) -> None:
        self._waiting_from -= Counter([attempt.source])
        if proof is not None:
            keep_latest(self._remembered, attempt.secret, proof)
        self._answer(self._waiting.pop(attempt.secret), proof)

    def _answer(self, waiting: list[tuple[Attempt, Done]], proof: Proof | None) -> None:
        if len(waiting) > ANSWER_BATCH:
            self._post(partial(self._answer, waiting[ANSWER_BATCH:], proof))
        user = self.identities.users.proved_by(proof)
        for attempt, done in waiting[:ANSWER_BATCH]:
            self.identities.guesses.end(attempt, right=user is not None)
            done(user or Refused("wrong login or passcode"))

    def close(self) -> None:
        self._checker.shutdown(wait=False, cancel_futures=True)


def _spellings(value: str) -> list[str]:
    """Some clients escape CONNECT's headers, and some pad them, so each form is tried."""
    unescaped = normalise_headers({"": value}, "1.2")[""]
    return list(dict.fromkeys([value, unescaped, value.strip(" \t")]))
