"""The sessions of one host, over all listeners."""

from collections.abc import Iterator

from stompbroker.config import User
from stompbroker.core.broker import Broker
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import Refused, quoted
from stompbroker.server.buffer_limit import BufferLimit
from stompbroker.server.greeter import Greeter
from stompbroker.server.session import Session


class Sessions:
    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self._buffer_limit = BufferLimit(broker.context)
        self._open: dict[Session, None] = {}
        self.draining = False  # Newcomers are given no messages either.
        self.closed = False  # Newcomers go elsewhere.

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._open))

    def __contains__(self, session: Session) -> bool:
        return session in self._open

    def __len__(self) -> int:
        return len(self._open)

    def take(self, greeter: Greeter) -> None:
        most = self.broker.settings.limits.max_connections
        if len(self._open) >= most:
            raise Refused(f"there are already max_connections ({most}) connections")
        greeter.user = self._current(greeter.user)
        session = Session(self.broker, self._buffer_limit, greeter, self._discard)
        self._open[session] = None
        if self.draining:
            session.connection.drain()
        greeter.hand_over(session, self.broker.context)

    def _discard(self, session: Session) -> None:
        self._open.pop(session, None)

    def _current(self, user: User | None) -> User | None:
        """The user as the host's settings have it now."""
        settings = self.broker.settings
        if user is None:
            if not settings.anonymous_allowed:
                raise Refused("anonymous clients are not allowed; give a login and passcode")
            return None
        if user.name not in settings.users:
            raise Refused(f"user {quoted(user.name)} is no longer allowed")
        return settings.users[user.name]

    def reconfigure(self) -> Steps:
        """Closes each client that has lost its user, or a right that it is using."""
        for session in self:
            session.read_limits()
            connection = session.connection
            try:
                yield from connection.change_user(self._current(connection.user))
            except Refused as refusal:
                connection.fail(f"the settings have changed: {refusal}")
            yield None
