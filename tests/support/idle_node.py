"""The console's application over a node that was never started."""

from twisted.internet.testing import MemoryReactorClock

from stompbroker.admin.app import create_app
from stompbroker.config import Settings
from stompbroker.server.identity import Identities
from stompbroker.service import Service


def standby_app(settings=None):
    settings, reactor = settings or Settings(), MemoryReactorClock()
    reactor.callFromThread = lambda call: call()
    return create_app(
        Service(settings, lambda: settings, reactor, print), Identities(settings.users)
    )
