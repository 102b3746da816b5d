"""Has the database itself note who writes each host's messages."""

from itertools import groupby, pairwise

from stompbroker.core.ports.keys import COUNTER_BITS, SEQUENCE_MASK
from tests.postgres import run_sql

_CREATE = f"""
    CREATE TABLE public.writes (
        id bigserial, schema text, pid int, fence bigint, epoch bigint, locked boolean,
        key_epochs bigint[]
    );
    CREATE FUNCTION public.note_write() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO public.writes (schema, pid, fence, epoch, locked, key_epochs)
        SELECT TG_TABLE_SCHEMA, pg_backend_pid(), fence, epoch,
            EXISTS (
                SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'
                AND granted AND objid = TG_TABLE_SCHEMA::regnamespace::oid
            ),
            ARRAY(
                SELECT DISTINCT (key & {SEQUENCE_MASK}) >> {COUNTER_BITS} FROM changed
                WHERE TG_OP = 'INSERT'
            )
        FROM store_state WHERE EXISTS (SELECT FROM changed);
        RETURN NULL;
    END $$
"""
_WATCH = """
    CREATE TRIGGER note_insert AFTER INSERT ON {0}.messages REFERENCING NEW TABLE AS changed
        EXECUTE FUNCTION public.note_write();
    CREATE TRIGGER note_delete AFTER DELETE ON {0}.messages REFERENCING OLD TABLE AS changed
        EXECUTE FUNCTION public.note_write()
"""


def _schema(host):
    return "public" if host == "default" else f"public_host_{host}"


def watch_writers(url, hosts):
    run_sql(url, _CREATE)
    for host in hosts:
        run_sql(url, _WATCH.format(_schema(host)))


def count_writers(url, host):
    """Asserts that they wrote one after another, each with the lock and an epoch of its own."""
    query = "SELECT pid, fence, epoch, locked, key_epochs FROM writes"
    writes = run_sql(url, f"{query} WHERE schema = '{_schema(host)}' ORDER BY id")
    for pid, _, epoch, locked, key_epochs in writes:
        assert locked, f"the session {pid} wrote to {host} without its lock"
        assert key_epochs in ([], [epoch]), f"the session {pid} wrote in another's epoch"
    terms = [term for term, _ in groupby(write[:3] for write in writes)]
    for before, after in pairwise(terms):
        is_new = before[0] != after[0] and before[1] < after[1] and before[2] < after[2]
        assert is_new, f"{host} had two writers (session, fence, epoch): {before} and {after}"
    return len(terms)
