"""The sessions of one broker, over all its listeners."""

from collections.abc import Iterator

from stompbroker.core.broker import Broker
from stompbroker.server.buffer_limit import BufferLimit
from stompbroker.server.logins import Logins
from stompbroker.server.session import Session
from stompbroker.server.transport.link import Link

# A refused connection stays a moment to read its ERROR. Past this many, they are just dropped.
MOST_REFUSED = 100


class Sessions:
    def __init__(self, broker: Broker, logins: Logins) -> None:
        self.broker = broker
        self.logins = logins
        self._buffer_limit = BufferLimit(broker.context)
        self._open: dict[Session, None] = {}
        self._refused: set[Session] = set()

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._open))

    def open(self, link: Link) -> Session:
        session = Session(self.broker, self.logins, self._buffer_limit, link, self.discard)
        most = self.broker.settings.limits.max_connections
        if len(self._open) < most:
            self._open[session] = None
            return session
        session.fail(f"there are already max_connections ({most}) connections")
        if len(self._refused) < MOST_REFUSED:
            self._refused.add(session)
        else:
            session.abort()
        return session

    def discard(self, session: Session) -> None:
        self._open.pop(session, None)
        self._refused.discard(session)
