"""One connection to PostgreSQL: its settings, its lease, and what its errors mean."""

import logging
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.errors import Diagnostic
from psycopg.pq import TransactionStatus

from stompbroker.config.store_urls import split_host
from stompbroker.store.backend import Backend
from stompbroker.store.errors import NoRoom, NotWritten, StoreError, StoreUnreachable
from stompbroker.store.postgresql import lock, pooler, schemas
from stompbroker.store.postgresql.lease import IDLE_SECONDS, SLOW_SECONDS, Lease
from stompbroker.store.postgresql.server import BROKER, TOOL, Server

log = logging.getLogger("stompbroker.store")

# Statistics say little about a table that fills and empties within seconds, and every statement
# here has one right plan, by an index.
_SETTINGS = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_sort": "off",
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    "default_transaction_isolation": "read committed",
    "statement_timeout": "0",
    "lock_timeout": "0",
    # A commit that no replica has confirmed is reported only by a warning.
    "client_min_messages": "warning",
}
# A new session may well succeed after these: a lost connection, a shutdown or a cancelled
# statement, a deadlock, a server that has become read-only or is short of memory, and the fence.
_TRANSIENT_STATES = ("08", "57", "40", "25006", "53200", "55006")


class Session(Backend):
    """The half of the PostgreSQL backend that runs statements."""

    def __init__(self, url: str, purpose: str, clock: Callable[[], float]) -> None:
        url, host = split_host(url)
        serving = purpose in ("serve", "watch")
        self._server = Server(url)
        self.label = self._server.label + (f" (host {host})" if host else "")
        self.connection = self._server.connect(BROKER if serving else TOOL)
        self.connection.add_notice_handler(self._on_notice)
        self._cursor = self.connection.cursor(binary=True)
        # A descriptor of our own stays valid when libpq closes its one.
        self._socket = socket.socket(fileno=os.dup(self.connection.fileno()))
        self._lease = Lease(clock, self._is_working, self._disconnect)
        self._unreplicated = self._reported_slow = self._locked = False
        try:
            self._pid = self._own_session()
            if serving:
                self._lease.watch()
            self.execute(_set_up(serving))
            self._schema = schemas.choose(self)
            if host is not None:
                self._schema = schemas.choose_for_host(self, host, purpose in ("fill", "serve"))
        except BaseException:
            self.close()
            raise

    def _own_session(self) -> int:
        """Gives the session's process id, once it is sure that no other client shares it."""
        try:
            if not pooler.shares_sessions(self._server, self.connection):
                return pooler.session_pid(self.connection)
        except psycopg.Error as error:
            reason = str(error).partition("\n")[0]
            raise StoreUnreachable(f"cannot reach the store {self.label}: {reason}") from error
        raise StoreError(
            f"the store {self.label} is behind a pooler in transaction or statement mode, where"
            " its lock would not keep other brokers out; connect directly, or use session mode"
        )

    def take_lock(self) -> None:
        lock.take(self, self._schema)
        self._locked = True

    def holds_lock(self) -> bool:
        return self._lease.holds()

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        self._lease.request_sent()
        try:
            self._cursor.execute(sql, values or None)
            rows: list[Any] = self._cursor.fetchall() if self._cursor.pgresult.nfields else []
        except psycopg.Error as error:
            reason = self.translate_error(error)
            if isinstance(reason, NotWritten):
                self._lease.reply_received()
            else:
                self._lease.end()
            raise reason from error
        if self._unreplicated:
            # The commit can be neither confirmed nor undone, just as if the connection had broken.
            self._lease.end()
            raise StoreUnreachable(
                f"lost the store {self.label}: a commit's wait for a synchronous replica was"
                " cancelled"
            )
        was_slow = self._lease.reply_received()
        if self._reported_slow:
            self._reported_slow = False
            log.warning("the store %s has answered", self.label)
        if was_slow:
            self.execute("SELECT 1")  # This renews the lease, which the wait has used up.
        return rows

    def translate_error(self, error: BaseException) -> StoreError:
        state = getattr(error, "sqlstate", None) or ""
        reason = str(error).partition("\n")[0]
        if self.connection.closed or state.startswith(_TRANSIENT_STATES):
            return StoreUnreachable(f"lost the store {self.label}: {reason}")
        if state == "53100":
            return NoRoom("the disk of the store's database server is full")
        if state == "22003" or state.startswith("54"):
            return NotWritten("a value is too large for the store")
        if state in ("XX001", "XX002"):
            return self.damaged(reason)
        return StoreError(f"the store {self.label} failed: {reason}")

    @property
    def in_transaction(self) -> bool:
        status = self.connection.pgconn.transaction_status
        return status in (TransactionStatus.INTRANS, TransactionStatus.INERROR)

    def close(self) -> None:
        if self._locked and not self.connection.closed and not self.in_transaction:
            # Closing frees the lock too, but only a moment after this call has returned.
            with suppress(StoreError):
                self.execute("SELECT pg_advisory_unlock_all()")
        self._lease.end()
        self.connection.close()
        self._socket.close()

    def _on_notice(self, notice: Diagnostic) -> None:
        # The warning has no code of its own, and its words depend on the server's language.
        if notice.source_function == "SyncRepWaitForLSN":
            self._unreplicated = True

    def _is_working(self) -> bool:
        activity = lock.holder_activity(self._server, self._pid)
        if activity and not self._reported_slow:
            self._reported_slow = True
            message = "the store %s has not answered for over %g s: PostgreSQL is %s"
            log.warning(message, self.label, SLOW_SECONDS, activity)
        return activity is not None

    def _disconnect(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


def _set_up(serving: bool) -> str:
    idle = f"{IDLE_SECONDS}s" if serving else "0"
    settings = _SETTINGS | {
        "idle_session_timeout": idle,
        "idle_in_transaction_session_timeout": idle,
    }
    calls = [f"set_config('{name}', '{value}', false)" for name, value in settings.items()]
    # remote_apply is the one value that promises more than `on`.
    calls.append(
        "CASE WHEN current_setting('synchronous_commit') <> 'remote_apply'"
        " THEN set_config('synchronous_commit', 'on', false) END"
    )
    # This setting exists from PostgreSQL 17.
    calls.append(
        "CASE WHEN current_setting('transaction_timeout', true) IS NOT NULL"
        " THEN set_config('transaction_timeout', '0', false) END"
    )
    return f"SELECT {', '.join(calls)}"
