"""The lock that gives one set of tables one writer, and the fence behind it.

The lock is an advisory lock on the schema that holds the tables, taken on the connection that
writes. The fence is a number in the tables, which each new writer raises and each commit checks,
so a writer that has been replaced cannot commit even if it believes that it holds the lock.
"""

from contextlib import suppress

import psycopg

from stompbroker.store.backend import Backend
from stompbroker.store.errors import StoreBusy
from stompbroker.store.postgresql import lease
from stompbroker.store.postgresql.server import BROKER, Server
from stompbroker.store.schema import VERSION_TABLE

# The lock's key is "STMP" and the schema's id. Brokers of format 1 use the same, so keep it.
_LOCK_CLASS = 0x53544D50

_TAKE = f"SELECT pg_try_advisory_lock({_LOCK_CLASS}, %s::bigint::oid::int)"
_HOLDERS = f"""
    FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE locktype = 'advisory' AND granted AND database = datid AND datname = current_database()
    AND classid = {_LOCK_CLASS} AND objsubid = 2
"""
# No idle timeout runs for a broker that froze halfway through sending or reading a large value.
_EVICT_FROZEN_HOLDER = f"""
    SELECT pg_terminate_backend(pid) {_HOLDERS} AND objid::bigint = %s
    AND application_name = '{BROKER}' AND usename = current_user AND wait_event_type = 'Client'
    AND state <> 'idle' AND state_change < clock_timestamp() - make_interval(secs => %s)
"""
_HOLDERS_WITHOUT_TABLES = f"""
    SELECT pid {_HOLDERS} AND pid <> pg_backend_pid()
    AND NOT EXISTS (SELECT FROM pg_class WHERE relname = '{VERSION_TABLE}' AND relnamespace = objid)
"""
_ACTIVITY = f"""
    SELECT wait_event_type, wait_event, pg_blocking_pids(pid) {_HOLDERS}
    AND pid = %s AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'
"""


def take(store: Backend, schema: int) -> None:
    if not store.execute(_TAKE, [schema])[0][0]:
        store.execute(_EVICT_FROZEN_HOLDER, [schema, lease.IDLE_SECONDS])
        raise StoreBusy(f"the store {store.label} is in use by another broker")


def exclude_format_1_brokers(store: Backend) -> None:
    """Such a broker locks the first schema on its search path, wherever its tables are.

    So one that has locked a schema without a store may be serving these tables.
    """
    for (pid,) in store.execute(_HOLDERS_WITHOUT_TABLES):
        raise StoreBusy(
            f"the store {store.label} may be in use by another broker, of an older version and"
            f" with another search path (PostgreSQL process {pid})"
        )


def raise_fence(store: Backend) -> int:
    """Waits for any commit of the previous writer, and gives the number that ours must show."""
    for (fence,) in store.execute("UPDATE store_state SET fence = fence + 1 RETURNING fence"):
        return int(fence)
    raise store.damaged("its epoch is missing")


def holder_activity(server: Server, pid: int) -> str | None:
    """In words, what that session is doing, if it holds the lock and is busy with a request."""
    with suppress(psycopg.Error), server.connect_again() as connection:
        for kind, event, blockers in connection.execute(_ACTIVITY, [pid]):
            if blockers:
                return f"waiting for a lock held by its process {', '.join(map(str, blockers))}"
            if event == "SyncRep":
                return "waiting for a synchronous replica"
            return f"waiting for {kind} {event}" if event else "working on it"
    return None
