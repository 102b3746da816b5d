"""How a client proves who it is, and whether that proof outlives a reload."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from stompbroker.config import User
from stompbroker.core.errors import Refused, quoted
from stompbroker.passwords import verify_password
from stompbroker.server.guesses import Attempt, Guesses


class Proof(NamedTuple):
    """A password was right. Of the user's hashes, this is the one that it matched."""

    login: str
    password_hash: str


class Users:
    """The users of one reading of the settings. It never changes, so any thread may use it."""

    def __init__(self, users: Mapping[str, User]) -> None:
        self.by_name = users
        self._by_certificate: defaultdict[str, list[User]] = defaultdict(list)
        for user in users.values():
            if user.certificate:
                self._by_certificate[user.certificate].append(user)
        self._with_password = [user for user in users.values() if user.password_hash]

    def proved_by(self, proof: Proof | None) -> User | None:
        """The user as it is now, unless it has gone or no longer has this password."""
        user = self.by_name.get(proof.login) if proof else None
        return user if proof and user and proof.password_hash in user.password_hashes else None

    def certified(self, names: Sequence[str], login: str | None = None) -> User | None:
        """Whom a certificate with these names signs in. With a `login`, only that user counts."""
        fitting = {user.name: user for name in names for user in self._by_certificate.get(name, ())}
        if login is not None:
            return fitting.get(login)
        if len(fitting) > 1:
            some = " and ".join(map(quoted, sorted(fitting)[:2]))
            raise Refused(f"the certificate fits the users {some}; give one as the login")
        return next(iter(fitting.values()), None)

    def check(self, login: str, passwords: Sequence[str], attempt: Attempt) -> Proof | None:
        """This is slow on purpose, so call it off the reactor.

        A name without a password costs what one fixed user does, so that timing reveals no names.
        """
        user = self.by_name.get(login)
        if (user is None or not user.password_hash) and self._with_password:
            user = self._with_password[int.from_bytes(attempt.name) % len(self._with_password)]
        for password in passwords:
            for hashed in user.password_hashes if user else ():
                if verify_password(password, hashed) and user and user.name == login:
                    return Proof(login, hashed)
        return None


class Identities:
    """What the STOMP listeners and the console share."""

    def __init__(self, users: Mapping[str, User], guesses: Guesses | None = None) -> None:
        self.users = Users(users)
        self.guesses = guesses or Guesses()
        self.on_change: list[Callable[[], None]] = []

    def reconfigure(self, users: Mapping[str, User]) -> None:
        self.users = Users(users)
        for tell in self.on_change:
            tell()
