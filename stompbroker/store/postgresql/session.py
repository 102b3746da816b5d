"""Reaching a PostgreSQL server, and taking the store's lock on the connection that will write."""

import re
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from stompbroker.store.errors import StoreError, StoreUnreachable
from stompbroker.store.postgresql.lease import IDLE_SECONDS

OLDEST_VERSION = 140000
BROKER = "stompbroker"

# The URL can set each of these.
_DEFAULTS = {
    "connect_timeout": 5,
    "target_session_attrs": "read-write",
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}
# libpq gives no code for a refused connection. Anything else may pass, so it is tried again.
_LASTING = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|permission denied for"
    r'|" does not exist|invalid .*(option|value)'
)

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
}

# One lock for each schema: "STMP" and the schema's id.
_LOCK_CLASS = 0x53544D50
_SCHEMA = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
TAKE_LOCK = f"SELECT pg_try_advisory_lock({_LOCK_CLASS}, {_SCHEMA}::int)"
_HOLDER = f"""
    FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE locktype = 'advisory' AND granted AND database = datid AND datname = current_database()
    AND classid = {_LOCK_CLASS} AND objid = {_SCHEMA}
"""
# No idle timeout runs for a broker that froze halfway through sending or reading a large value.
EVICT_FROZEN_HOLDER = f"""
    SELECT pg_terminate_backend(pid) {_HOLDER}
    AND application_name = '{BROKER}' AND usename = current_user AND wait_event_type = 'Client'
    AND state <> 'idle' AND state_change < clock_timestamp() - make_interval(secs => %s)
"""
_IS_WORKING = f"""
    SELECT {_HOLDER}
    AND pid = %s AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'
"""


class Server:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            given = None  # the error would quote the URL
        host, port, name, user = (
            str((given or {}).get(part, "")) for part in ("host", "port", "dbname", "user")
        )
        # A raw @ or / in a password puts some of it into these, which messages show.
        if given is None or "@" in host + name or not re.fullmatch(r"[\d,]*", port):
            raise StoreError(
                "the store's URL is not valid: expected postgresql://USER:PASSWORD@HOST/DATABASE,"
                " with any @, / or % in the password percent-encoded"
            )
        self.label = f"postgresql://{user}{user and '@'}{host}{port and ':'}{port}/{name}"
        self._parameters: dict[str, Any] = _DEFAULTS | given

    def connect(self, serving: bool) -> psycopg.Connection[Any]:
        name = BROKER if serving else f"{BROKER} tool"
        parameters = dict(self._parameters, application_name=name, client_encoding="UTF8")
        options: dict[str, Any] = {"autocommit": True, "prepare_threshold": 1, **parameters}
        try:
            connection = psycopg.connect(**options)
        except psycopg.Error as error:
            kind = StoreError if _LASTING.search(str(error)) else StoreUnreachable
            reason = str(error).partition("\n")[0]
            raise kind(f"cannot reach the store {self.label}: {reason}") from None
        if connection.info.server_version < OLDEST_VERSION:
            connection.close()
            raise StoreError(f"the store {self.label} needs PostgreSQL 14 or later")
        return connection

    def is_working_for(self, pid: int) -> bool:
        """True if that session holds the lock and is busy with a request, and so is not idle."""
        with suppress(StoreError, psycopg.Error), self.connect(serving=False) as connection:
            return connection.execute(_IS_WORKING, [pid]).rowcount > 0
        return False


def set_up(serving: bool) -> str:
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
    return f"SELECT {', '.join(calls)}"
