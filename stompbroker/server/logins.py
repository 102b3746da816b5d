"""Who a CONNECT is from. Hashes are slow on purpose, so they are checked off the reactor."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from stompbroker.config import Settings, User
from stompbroker.core.errors import Refused
from stompbroker.passwords import verify_password

Post = Callable[[Callable[[], None]], None]


class Logins:
    def __init__(self, settings: Settings, post: Post) -> None:
        self._settings = settings
        self._post = post
        self._checker = ThreadPoolExecutor(1, "logins")

    def admits_anonymously(self, headers: dict[str, str]) -> bool:
        known = headers.get("login", "").strip() in self._settings.users
        return self._settings.anonymous_allowed and not known

    def check(
        self, headers: dict[str, str], peer: str, done: Callable[[User | Refused], None]
    ) -> None:
        """`done` is called on the reactor, and never from inside this call."""
        user = self._settings.users.get(headers.get("login", "").strip())

        def verify() -> None:
            right = user and verify_password(headers.get("passcode", ""), user.password_hash)
            verdict = user if user and right else Refused("wrong login or passcode")
            self._post(lambda: done(verdict))

        self._checker.submit(verify)

    def close(self) -> None:
        self._checker.shutdown(wait=False, cancel_futures=True)
