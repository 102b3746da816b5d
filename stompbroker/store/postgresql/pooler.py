"""Recognising a connection pooler that passes one server session from client to client.

The store's lock belongs to a session, so behind such a pooler two brokers could both hold it.
"""

import selectors
from contextlib import closing

import psycopg

from stompbroker.store.postgresql.server import Connection, Server

ROUNDS = 3
# A pool in session mode that has no session to spare leaves a second client waiting.
WAIT_SECONDS = 1.0

_PID = "SELECT pg_backend_pid()"


def shares_sessions(server: Server, connection: Connection) -> bool:
    """Leaves nothing behind in the sessions, since they may go on to serve other programs."""
    pid = session_pid(connection)
    # A pooler of any mode makes up the process id that it announces at connection.
    if pid == connection.info.backend_pid:
        return False
    try:
        other = server.connect_again()
    except psycopg.OperationalError:
        return session_pid(connection) != pid
    with closing(other):
        for _ in range(ROUNDS):
            # A pool that rotates its sessions gives us another one. A pool that reuses the
            # latest gives ours to the other client.
            if session_pid(connection) != pid:
                return True
            if (others := _pid_if_prompt(other)) is None:
                break
            if others == pid:
                return True
    return session_pid(connection) != pid


def session_pid(connection: Connection) -> int:
    return int(connection.execute(_PID, prepare=False).fetchall()[0][0])


def _pid_if_prompt(connection: Connection) -> int | None:
    """Uses libpq's own calls, because psycopg has no timeout for a query."""
    libpq = connection.pgconn
    libpq.send_query(_PID.encode())
    with selectors.DefaultSelector() as selector:
        selector.register(libpq.socket, selectors.EVENT_READ)
        if not selector.select(WAIT_SECONDS):
            return None
    first, *_ = iter(libpq.get_result, None)
    return int(first.get_value(0, 0) or 0) if first.ntuples else None
