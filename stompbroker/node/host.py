"""One virtual host in this process: its store, core and sessions, from opening to closing."""

import logging
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from stompbroker.config import Settings
from stompbroker.core.broker import Broker
from stompbroker.core.engine.agenda import Budget, Steps
from stompbroker.logs import HOST
from stompbroker.node.waiting import begin, in_thread, none_left, until, within
from stompbroker.operations import Operations
from stompbroker.server.clock import ReactorClock
from stompbroker.server.collector import Collector
from stompbroker.server.session import Session
from stompbroker.server.sessions import Sessions
from stompbroker.server.stand_in import StandIn
from stompbroker.store import Database, StoreBusy, StoreError, StoreThread, StoreUnreachable

log = logging.getLogger("stompbroker")

# Closing waits this many seconds for the last commit, and then for clients to read their
# receipts and the messages that ack:auto has settled.
COMMIT_PATIENCE = 20.0
CLIENT_PATIENCE = 8.0
# How long it waits for the store to close. Nothing is lost by leaving it open.
CLOSE_PATIENCE = 10.0


@dataclass(frozen=True)
class Failure:
    """Why a host is not served. A store that is "broken" needs somebody to mend it."""

    kind: Literal["busy", "unreachable", "lost", "broken"]
    cause: str
    at: float


@dataclass
class Term:
    """The parts that exist only while this node holds the host's store."""

    store: StoreThread
    broker: Broker
    sessions: Sessions


@dataclass(frozen=True)
class Process:
    """What all the hosts of a node share."""

    reactor: Any
    budget: Budget
    collector: Collector
    stand_in: StandIn


class Host:
    """Its state goes round: closed, opening, serving, closing. `on_change` follows each step."""

    def __init__(self, settings: Settings, process: Process, on_change: Callable[[], None]) -> None:
        self.name = settings.host
        self.settings = settings
        self._process = process
        self._reactor = process.reactor
        self._on_change = on_change
        self._log = logging.LoggerAdapter(log, {"host": settings.host_in_logs})
        self.operations = Operations(settings, self._post)
        self.state: Literal["closed", "opening", "serving", "closing"] = "closed"
        self.failure: Failure | None = None  # It stands until the host is served again.
        self.term: Term | None = None
        self.label = ""  # of its store
        self.epoch = 0  # It is higher for whoever took the store later.
        self.lingering = 0  # the closed terms whose clients are still reading
        self.left_uncommitted = False
        self.hurried = False  # Closing waits for no ACKs.
        self._wanted = False

    def _post(self, call: Callable[[], None]) -> None:
        context = Context()
        context.run(HOST.set, self.settings.host_in_logs)
        self._reactor.callFromThread(context.run, call)

    # Opening

    def open(self) -> None:
        assert self.state == "closed"
        self.state, self._wanted = "opening", True
        begin(self._open())

    async def _open(self) -> None:
        store = self.settings.store
        try:
            opening = partial(Database.open, store.url, store.max_size)
            database = await in_thread(self._reactor, opening)
            if self._wanted:
                self._serve(database, store.max_size)
            else:
                await in_thread(self._reactor, database.close)
        except StoreBusy as error:
            self._failed("busy", str(error))
        except StoreUnreachable as error:
            self._failed("unreachable", str(error))
        except StoreError as error:
            self._failed("broken", str(error))
        except Exception as error:
            self._log.exception("could not start")
            self._failed("broken", f"could not start: {error!r}")
        self._become("closed" if self.term is None else "serving")

    def _serve(self, database: Database, max_size: int | None) -> None:
        reactor, settings = self._reactor, self.settings
        store = StoreThread(
            database,
            reactor.callFromThread,
            lambda reason: self._store_lost(store, reason),
            self._process.stand_in.step_out,
        )
        try:
            clock = ReactorClock(reactor)
            broker = Broker(settings, store, database.opening, clock, self._process.budget)
        except Exception:
            in_thread(reactor, store.close)
            raise
        if settings.store.max_size != max_size:
            store.limit_size(settings.store.max_size, lambda _: None)
        self.term, self.label = Term(store, broker, Sessions(broker)), database.label
        self.epoch, self.failure = database.opening.epoch, None
        self.operations.attach(broker)
        self._process.collector.attach(broker)

    def _failed(self, kind: Literal["busy", "unreachable", "lost", "broken"], cause: str) -> None:
        self.failure = Failure(kind, cause, self._reactor.seconds())

    def _become(self, state: Literal["closed", "serving", "closing"]) -> None:
        self.state = state
        self._on_change()

    # Settings

    def reconfigure(self, settings: Settings) -> Callable[[], bool]:
        """Gives a test of whether they have reached every destination and client."""
        before, self.settings = self.settings, settings
        self.operations.reconfigure(settings)
        if (term := self.term) is None or settings == before:
            return lambda: True
        applied = False

        def steps(term: Term) -> Steps:
            nonlocal applied
            yield from term.sessions.reconfigure()
            if settings.store.max_size != before.store.max_size:
                yield partial(_limit_size, term, settings.store.max_size)
            applied = True

        term.broker.reconfigure(settings, steps(term))
        term.broker.agenda.advance()
        return lambda: applied or self.term is not term

    # Closing

    def close(self) -> None:
        """An orderly stop. The state is "closed" as soon as another node may take the store."""
        self._wanted = False
        if self.state == "serving":
            assert self.term is not None
            self.state = "closing"
            begin(self._close(self.term))

    async def _close(self, term: Term) -> None:
        reactor = self._reactor
        await self._drain(term)
        if self.term is not term:
            self.left_uncommitted = True
            return
        term.sessions.closed = True
        sessions = list(term.sessions)
        self._on_change()
        committed = False

        def steps() -> Steps:
            nonlocal committed
            for session in sessions:
                session.shut_down()
            for peer in list(term.broker.peers.values()):
                yield peer.when_gone
            yield term.broker.journal.when_all_committed
            committed = True

        term.broker.agenda.spawn(steps())
        term.broker.agenda.advance()
        await until(reactor, COMMIT_PATIENCE, lambda: committed or self.term is not term)
        if committed:
            # What a session has yet to write needs the lock. What it has written does not.
            writing = partial(none_left, list(sessions), lambda session: session.writable)
            await until(reactor, CLIENT_PATIENCE, writing)
        else:
            self.left_uncommitted = True
        if self.term is not term:
            return
        self.lingering += 1
        await self._release(term, CLOSE_PATIENCE if committed else 0)
        unread = partial(
            none_left, sessions, lambda each: each in term.sessions and each.link.unsent
        )
        await until(reactor, CLIENT_PATIENCE, unread)
        self._end(term, [each for each in term.sessions if each.writable or each.link.unsent])
        self.lingering -= 1
        self._on_change()

    async def _drain(self, term: Term) -> None:
        if not (timeout := self.settings.broker.drain_timeout):
            return
        term.sessions.draining = True
        holders = [session.connection for session in term.sessions]
        for connection in holders:
            connection.drain()

        def drained() -> bool:
            over = self.hurried or self.term is not term
            return over or none_left(holders, lambda each: not each.closed and each.unsettled())

        if not drained():
            self._log.info("waiting up to %g s for the ACKs of the messages in flight", timeout)
        if not await until(self._reactor, timeout, drained):
            self._log.warning(
                "drain_timeout has passed; the messages still in flight will come again"
            )

    def _store_lost(self, store: StoreThread, reason: str) -> None:
        """What is uncommitted was never confirmed, so the clients only have to come back."""
        if (term := self.term) is not None and term.store is store:
            self._failed("lost", reason)
            self._end(term, list(term.sessions))
            self.state = "closing"
            begin(self._release(term, CLOSE_PATIENCE))
            self._on_change()

    async def _release(self, term: Term, patience: float) -> None:
        self.term = None
        self.operations.detach()
        closing = in_thread(self._reactor, term.store.close)
        closing.addErrback(lambda failure: self._log.error("the store failed: %r", failure.value))
        closed = await within(
            self._reactor, patience, lambda done: closing.addCallback(lambda _: done())
        )
        if patience and not closed:
            self._log.warning("stopping without an answer from the store")
        self._become("closed")

    def _end(self, term: Term, unfinished: list[Session]) -> None:
        for session in unfinished:
            session.abort()
        term.broker.agenda.stop()
        self._process.collector.detach(term.broker)


def _limit_size(term: Term, max_size: int | None, done: Callable[[], None]) -> None:
    term.store.limit_size(max_size, term.broker.agenda.event(lambda _: done()))
