"""Who a CONNECT is from. Hashes are slow on purpose, so they are checked off the reactor.

One thread checks them, one at a time, so a rush of logins takes one core at most. A crowd with
the same password costs one check: identical attempts share it, and its outcome is remembered.
"""

import hmac
import logging
import secrets
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from stompbroker.config import Settings, User
from stompbroker.core.errors import Refused
from stompbroker.passwords import verify_password
from stompbroker.wire.headers import normalise_headers

log = logging.getLogger("stompbroker.server")

Post = Callable[[Callable[[], None]], None]
Done = Callable[[User | Refused], None]

# Only this many different attempts may wait for their check, in all and from one host.
MOST_WAITING = 200
MOST_WAITING_PER_HOST = 50
# Clients that shared a check are answered in batches, so that deliveries go on in between.
ANSWER_BATCH = 100


class Logins:
    def __init__(self, settings: Settings, post: Post) -> None:
        self._post = post
        self._checker = ThreadPoolExecutor(1, "logins")
        self._key = secrets.token_bytes(32)
        # An attempt is a keyed digest of a login and a passcode. Each user's last right one is
        # remembered, and clients that make the same attempt wait together.
        self._verified: dict[str, bytes] = {}
        self._waiting: dict[bytes, list[Done]] = {}
        self._waiting_from: Counter[str] = Counter()
        self._settings = settings
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        before, self._settings = self._settings.users, settings
        self._hashes = [user.password_hash for user in settings.users.values()] or [""]
        self._verified = {
            name: attempt for name, attempt in self._verified.items() if self._holds(before[name])
        }

    def _holds(self, user: User) -> bool:
        """Whether a password that was right for this user still is."""
        now = self._settings.users.get(user.name)
        return now is not None and now.password_hash == user.password_hash

    def admits_anonymously(self, headers: dict[str, str]) -> bool:
        return self._settings.anonymous_allowed and self._user(headers) is None

    def check(self, headers: dict[str, str], peer: str, done: Done) -> None:
        """`done` is called on the reactor, and never from inside this call."""
        user, passcode = self._user(headers), headers.get("passcode", "")
        login = user.name if user else headers.get("login", "")
        attempt = self._digest(self._digest(login.encode()) + passcode.encode())
        if user is not None:
            if hmac.compare_digest(self._verified.get(login, b""), attempt):
                self._post(partial(done, user))
                return
            # A wrong guess clears the entry, or guesses could be tested against it with no hash.
            self._verified.pop(login, None)
        host = peer.rpartition(":")[0]
        if attempt in self._waiting:
            self._waiting[attempt].append(done)
        elif (
            len(self._waiting) >= MOST_WAITING or self._waiting_from[host] >= MOST_WAITING_PER_HOST
        ):
            self._post(partial(done, Refused("too many logins are waiting; try again shortly")))
        else:
            self._waiting[attempt] = [done]
            self._waiting_from[host] += 1
            hashed = user.password_hash if user else self._decoy(login)
            self._checker.submit(
                self._verify, passcode, hashed, partial(self._checked, attempt, host, user)
            )

    def _user(self, headers: dict[str, str]) -> User | None:
        users = self._settings.users
        known = (users[name] for name in _spellings(headers.get("login", "")) if name in users)
        return next(known, None)

    def _digest(self, data: bytes) -> bytes:
        return hmac.digest(self._key, data, "sha256")

    def _decoy(self, login: str) -> str:
        """Some user's hash, always the same, so an unknown name costs what a known one does."""
        return self._hashes[int.from_bytes(self._digest(login.encode())) % len(self._hashes)]

    def _verify(self, passcode: str, hashed: str, checked: Callable[[bool], None]) -> None:
        """This runs on the checking thread."""
        try:
            right = any(verify_password(each, hashed) for each in _spellings(passcode))
        except (MemoryError, ValueError) as error:
            log.error("a password could not be checked: %s", type(error).__name__)
            right = False
        self._post(partial(checked, right))

    def _checked(self, attempt: bytes, host: str, user: User | None, right: bool) -> None:
        self._waiting_from -= Counter([host])
        waiting = self._waiting.pop(attempt)
        if user is not None and right and self._holds(user):
            self._verified[user.name] = attempt
            self._answer(waiting, user)
        else:
            self._answer(waiting, None)

    def _answer(self, waiting: list[Done], user: User | None) -> None:
        if len(waiting) > ANSWER_BATCH:
            self._post(partial(self._answer, waiting[ANSWER_BATCH:], user))
        for done in waiting[:ANSWER_BATCH]:
            done(user or Refused("wrong login or passcode"))

    def close(self) -> None:
        self._checker.shutdown(wait=False, cancel_futures=True)


def _spellings(value: str) -> list[str]:
    """Some clients escape CONNECT's headers, and some pad them, so each form is tried."""
    unescaped = normalise_headers({"": value}, "1.2")[""]
    return list(dict.fromkeys([value, unescaped, value.strip(" \t")]))
