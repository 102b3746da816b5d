"""A broker's sessions without its listeners, for tests that bring their own links."""

from stompbroker.server.lobby import Lobby
from stompbroker.server.logins import Logins
from stompbroker.server.reception import Reception
from stompbroker.server.sessions import Sessions


class FrontDoor:
    declared_by_nodes = ()

    def __init__(self, broker):
        self.sessions = Sessions(broker)
        settings = broker.settings
        self._reception = Reception(settings, Lobby(broker.clock), Logins(settings, None))
        self._reception.places = self

    def open(self, link):
        """The link must keep what it is attached to as `receiver`."""
        link.receiver = self._reception.open(link)
        return Receiving(link)

    def place_of(self, host, relayed):
        return self.sessions

    @property
    def connections(self):
        return len(self.sessions)


class Receiving:
    """Stands for a link's greeter, and then for its session."""

    def __init__(self, link):
        self._link = link

    def __getattr__(self, name):
        return getattr(self._link.receiver, name)
