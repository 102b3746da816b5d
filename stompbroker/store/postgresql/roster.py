"""The nodes that share a PostgreSQL database, and the moves that they have been asked for.

A node lives while its session holds the advisory lock named in its row. Nothing here decides who
writes a host: only that host's own lock does. The tables hold nothing that has to outlast the
sessions, so they are unlogged, and no part of the store's format.
"""

import json
import secrets
from collections.abc import Collection, Mapping
from typing import Any

from stompbroker.store.backend import Backend
from stompbroker.store.errors import StoreBusy, StoreUnreachable

# The lock makes nodes that start together take turns. Its key is "STMN".
_CREATE = """
    DO $$ BEGIN
        PERFORM pg_advisory_xact_lock(1398033742, 0);
        IF to_regclass('cluster_secret') IS NULL THEN
            CREATE UNLOGGED TABLE cluster_nodes (
                name text PRIMARY KEY, lock_key bigint NOT NULL, state text NOT NULL
            );
            CREATE UNLOGGED TABLE cluster_moves (
                host text PRIMARY KEY,
                node text NOT NULL REFERENCES cluster_nodes ON DELETE CASCADE
            );
            CREATE UNLOGGED TABLE cluster_secret (one boolean PRIMARY KEY, secret bytea NOT NULL);
        END IF;
    END $$
"""
_LIVES = """
    lock_key = ANY(ARRAY(
        SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
        WHERE locktype = 'advisory' AND granted AND objsubid = 1
    ))
"""
_READ = f"""
    SELECT state, ARRAY(SELECT host FROM cluster_moves WHERE node = name)
    FROM cluster_nodes WHERE {_LIVES}
"""
_ENTER = "INSERT INTO cluster_nodes VALUES (%s, %s, %s) ON CONFLICT DO NOTHING RETURNING name"
_ASK = """
    INSERT INTO cluster_moves SELECT %s, name FROM cluster_nodes WHERE name = %s FOR KEY SHARE
    ON CONFLICT (host) DO UPDATE SET node = excluded.node
"""
# A move to a node that has died is void, and must not stand in the way.
_UNLESS_ASKED = f"WHERE cluster_moves.node NOT IN (SELECT name FROM cluster_nodes WHERE {_LIVES})"


class Roster:
    """One node's entry. Its methods block, and raise `StoreError` once the session is lost."""

    def __init__(self, session: Backend, name: str, state: Mapping[str, Any]) -> None:
        self._name = name
        self._session = session
        self.label = self._session.label
        try:
            self.secret = self._enter(state)
        except BaseException:
            self.close()
            raise

    def _enter(self, state: Mapping[str, Any]) -> bytes:
        run, key = self._session.execute, secrets.randbits(62)
        run("SET synchronous_commit = off")
        run(_CREATE)
        run("SELECT pg_advisory_lock(%s::bigint)", [key])
        run(f"DELETE FROM cluster_nodes WHERE NOT {_LIVES}")
        secret = secrets.token_bytes(32)
        run("INSERT INTO cluster_secret VALUES (true, %s) ON CONFLICT DO NOTHING", [secret])
        if not run(_ENTER, [self._name, key, json.dumps(state)]):
            raise StoreBusy(f"another node is named {self._name}; see [cluster] node")
        return bytes(run("SELECT secret FROM cluster_secret")[0][0])

    def publish(self, state: Mapping[str, Any]) -> None:
        update = "UPDATE cluster_nodes SET state = %s WHERE name = %s"
        self._session.execute(update, [json.dumps(state), self._name])

    def read(self) -> tuple[list[dict[str, Any]], dict[str, str]]:
        """The live nodes' states, and the node that each host is to move to."""
        rows = [(json.loads(state), hosts) for state, hosts in self._session.execute(_READ)]
        if all(state["name"] != self._name for state, _ in rows):
            raise StoreUnreachable(f"this node's row in cluster_nodes of {self.label} is gone")
        moves = {host: state["name"] for state, hosts in rows for host in hosts}
        return [state for state, _ in rows], moves

    def ask_for_move(self, host: str, node: str, *, overrule: bool) -> None:
        self._session.execute(_ASK if overrule else _ASK + _UNLESS_ASKED, [host, node])

    def end_moves(self, hosts: Collection[str]) -> None:
        """Those to this node."""
        delete = "DELETE FROM cluster_moves WHERE node = %s AND host = ANY(%s)"
        self._session.execute(delete, [self._name, list(hosts)])

    def close(self) -> None:
        self._session.close()
