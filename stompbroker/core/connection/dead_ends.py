"""The `reply-to` addresses that a connection was given, and that nobody could send to.

The caller chose them, so an ERROR would close a worker for another client's mistake. An address
that only this user may not send to is not among them: a grant can mend that, and the reply must not
be confirmed and lost meanwhile.
"""

import logging

from stompbroker.core.connection.routes import Routes
from stompbroker.core.delivery import pull
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.errors import Refused

log = logging.getLogger("stompbroker.server")

MOST_REMEMBERED = 1000


class DeadEnds:
    def __init__(self, peer: Peer, routes: Routes) -> None:
        self._peer = peer
        self._routes = routes
        # Whether each has been logged, by its hash, since a caller also chooses its length.
        self.noted: dict[int, bool] = {}

    def note(self, reply_to: str) -> None:
        """A message with this header is being delivered."""
        # A list takes long to check, so that waits for the reply.
        if "," not in reply_to and self._fault(reply_to) is None:
            return
        key = hash(reply_to.strip())
        self.noted[key] = self.noted.pop(key, False)
        if len(self.noted) > MOST_REMEMBERED:
            del self.noted[next(iter(self.noted))]

    def forgives(self, headers: dict[str, str]) -> bool:
        """Whether this SEND is a reply to one of them. It is then counted, and must be dropped."""
        text = headers.get("destination")
        if text is None or (key := hash(text.strip())) not in self.noted:
            return False
        if text == pull.DESTINATION and ("subscription" in headers or "extend" in headers):
            return False
        if (fault := self._fault(text)) is None:
            return False
        if not self.noted[key]:
            self.noted[key] = True
            log.warning("dropping replies of connection %s to a reply-to: %s", self._peer.id, fault)
        self._peer.forgive()
        return True

    def _fault(self, text: str) -> str | None:
        if text == pull.DESTINATION:
            return f"{text} takes no messages"
        try:
            if self._routes.known(text) is None:
                self._routes.parse(text)
        except Refused as refusal:
            return str(refusal)
        return None
