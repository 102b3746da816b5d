"""Wires store, core, listeners and console together, and sees them started and stopped."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from twisted.internet.defer import Deferred, maybeDeferred, succeed
from twisted.internet.error import ReactorNotRunning
from twisted.python.failure import Failure

from stompbroker.admin.hosting import Console
from stompbroker.config import Settings
from stompbroker.core.broker import Broker
from stompbroker.core.engine.agenda import Steps
from stompbroker.server.clock import ReactorClock
from stompbroker.server.collector import Collector
from stompbroker.server.listeners import ListenError, Listeners
from stompbroker.server.logins import Logins
from stompbroker.server.session import Session
from stompbroker.server.sessions import Sessions
from stompbroker.store import Database, StoreBusy, StoreError, StoreThread, StoreUnreachable

log = logging.getLogger("stompbroker")

STANDBY_POLL = 0.5
# A stop waits this many seconds for the last commit. It then waits for clients to read their
# receipts and the messages that ack:auto has settled, and last for the console's requests.
COMMIT_PATIENCE = 20.0
CLIENT_PATIENCE = 8.0
CLIENT_POLL = 0.02
CONSOLE_PATIENCE = 1.0
# How long a stop waits for the store to close. Nothing is lost by leaving it open.
CLOSE_PATIENCE = 10.0

T = TypeVar("T")


@dataclass
class Term:
    """The parts that exist only while this broker is active, which is while it holds the store."""

    store: StoreThread
    broker: Broker
    sessions: Sessions


class Service:
    """Serves while it holds the store. Where brokers can share one, it stands by otherwise."""

    def __init__(self, settings: Settings, reactor: Any, announce: Callable[[str], None]) -> None:
        self._settings = settings
        self._reactor = reactor
        self._announce = announce
        self._shared = not settings.store.url.startswith("sqlite")
        self._logins = Logins(settings, reactor.callFromThread)
        self._listeners = Listeners(settings.broker, reactor)
        self._console = Console(settings, reactor)
        self._collector = Collector(reactor)
        self._console_url: str | None = None
        self._term: Term | None = None
        self._standing_by_for: str | None = None
        self._opening: Deferred[None] = succeed(None)
        self._stopping = False
        self.failure: str | None = None  # This says why it stopped, if nobody asked it to.

    def start(self) -> None:
        self._collector.start()
        self._reactor.addSystemEventTrigger(
            "before", "shutdown", lambda: Deferred.fromCoroutine(self._wind_down())
        )
        maybeDeferred(self._open).addErrback(self._could_not_serve)

    def _open(self) -> None:
        self._console_url = self._console.open()
        self._take_store()

    def _take_store(self) -> None:
        if not self._stopping:
            store = self._settings.store
            opening = self._in_thread(partial(Database.open, store.url, store.max_size))
            self._opening = opening.addCallback(self._serve).addErrback(self._could_not_serve)

    def _serve(self, database: Database) -> None:
        if self._stopping:
            database.close()
            return
        store = StoreThread(database, self._reactor.callFromThread, self._store_lost)
        broker = Broker(self._settings, store, database.opening, ReactorClock(self._reactor))
        self._term = Term(store, broker, Sessions(broker, self._logins))
        self._console.operations.attach(broker)
        self._collector.attach(broker)
        self._announce_state("ready", {"store": database.label, **self._listen(self._term)})
        if self._standing_by_for is not None:
            log.info("took over the store, and now serves")
            self._standing_by_for = None

    def _announce_state(self, state: str, places: dict[str, str]) -> None:
        for label, place in {**places, "console": self._console_url}.items():
            if place is not None:
                self._announce(f"  {label:<10} {place}")
        self._announce(state)

    def _listen(self, term: Term) -> dict[str, str]:
        return self._listeners.open(term.sessions)

    def _could_not_serve(self, failure: Failure) -> None:
        error = failure.value
        if self._shared and isinstance(error, StoreBusy | StoreUnreachable):
            level = logging.INFO if isinstance(error, StoreBusy) else logging.WARNING
            self._stand_by(str(error), level)
        elif isinstance(error, StoreError | ListenError):
            self._give_up(str(error))
        else:
            log.error("could not start", exc_info=error)
            self._give_up(f"could not start: {error!r}")

    def _stand_by(self, reason: str, level: int = logging.INFO) -> None:
        if self._standing_by_for is None:
            self._announce_state("standby", {})
        if reason != self._standing_by_for:
            log.log(level, "standing by: %s", reason)
        self._standing_by_for = reason
        self._reactor.callLater(STANDBY_POLL, self._take_store)

    def _store_lost(self, reason: str) -> None:
        """What is uncommitted was never confirmed, so the clients only have to come back."""
        term, self._term = self._term, None
        if term is None:
            return
        self._listeners.close()
        for session in term.sessions:
            session.abort()
        self._end(term)
        self._collector.detach()
        if self._shared:
            log.error("lost the store: %s", reason)
            self._stand_by(reason)
        else:
            self._give_up(reason)

    def _end(self, term: Term) -> Deferred[None]:
        self._console.operations.detach()
        term.broker.agenda.stop()
        return self._in_thread(term.store.close)

    def _in_thread(self, work: Callable[[], T]) -> Deferred[T]:
        """The reactor waits for its own pool at a stop, so a blocked database would prevent one."""
        outcome: Deferred[T] = Deferred()

        def run() -> None:
            try:
                self._reactor.callFromThread(outcome.callback, work())
            except Exception as error:
                self._reactor.callFromThread(outcome.errback, error)

        threading.Thread(target=run, name="store-open-close", daemon=True).start()
        return outcome

    def _give_up(self, reason: str) -> None:
        self.failure = reason
        self.stop()

    def stop(self) -> None:
        """Asking again changes nothing: the last commit is still waited for."""
        with suppress(ReactorNotRunning):
            self._reactor.stop()

    async def _wind_down(self) -> None:
        self._stopping = True
        self._listeners.close()
        self._logins.close()
        self._console.close()
        if (term := self._term) is None:
            await self._wait_for_store(self._opening)
            return
        for session in term.sessions:
            session.shut_down()
        commit = partial(_when_drained, term.broker)
        if not (committed := await self._within(COMMIT_PATIENCE, commit)):
            self.failure = self.failure or "stopped before its last changes were committed"
        await self._within(CLIENT_PATIENCE, partial(self._when_all_sent, list(term.sessions)))
        if self._term is term:
            self._term = None
            closing = self._end(term)
            if committed:
                await self._wait_for_store(closing)
        await self._within(CONSOLE_PATIENCE, self._console.when_idle)
        log.info("stopped")

    async def _wait_for_store(self, work: Deferred[None]) -> None:
        def wait(done: Callable[[], None]) -> None:
            work.addErrback(lambda failure: log.error("the store failed: %r", failure.value))
            work.addCallback(lambda _: done())

        if not await self._within(CLOSE_PATIENCE, wait):
            log.warning("stopping without an answer from the store")

    def _when_all_sent(self, sessions: list[Session], done: Callable[[], None]) -> None:
        if behind := [session for session in sessions if session.unsent]:
            self._reactor.callLater(CLIENT_POLL, self._when_all_sent, behind, done)
        else:
            done()

    def _within(self, seconds: float, wait: Callable[[Callable[[], None]], None]) -> Deferred[bool]:
        """Whether `wait` calls back in time. The answer never comes from inside that callback."""
        outcome: Deferred[bool] = Deferred()

        def finish(in_time: bool) -> None:
            if not outcome.called:
                outcome.callback(in_time)

        self._reactor.callLater(seconds, finish, False)
        wait(lambda: self._reactor.callLater(0, finish, True))
        return outcome


def _when_drained(broker: Broker, done: Callable[[], None]) -> None:
    """Call back once every connection has given back its messages, and that is committed."""

    def steps() -> Steps:
        for peer in list(broker.peers.values()):
            yield peer.when_gone
        yield broker.journal.when_all_committed
        done()

    broker.agenda.spawn(steps())
    broker.agenda.advance()
