"""What an operation costs must not depend on the backlog. Work is counted, not timed."""

from contextlib import contextmanager

import pytest

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import TRANSIENT, Scan, Sweep
from stompbroker.store.garbage import Garbage
from tests.store.support import A, B, commit, delete, finish_chores, key, row, run_sql, term

BACKLOG = 40_000
BLOCKS = """
    SELECT sum(pg_stat_get_xact_blocks_fetched(oid))::int FROM pg_class
    WHERE relnamespace = current_schema()::regnamespace
"""


@contextmanager
def little_work(backend):
    if backend.shared:
        with backend.transaction():
            before = backend.execute(BLOCKS)[0][0]
            yield
            assert backend.execute(BLOCKS)[0][0] - before < 100
    else:
        steps = []
        backend.connection.set_progress_handler(lambda: steps.append(1), 100)
        yield
        assert len(steps) < 100


def operations(database, number):
    one = row(number, B, headers={"id": "x"}, expires=1 << 50)
    copy = row(number + 1, B)._replace(body=None)
    yield commit(database, inserts=[one])
    yield commit(database, inserts=[copy], body_sources={copy.key: one.key})
    yield commit(database, amendments={one.key: (one.headers, 1)})
    yield database.scan(Scan(B, keys.START, keys.END, 5, 99))
    yield database.scan(Scan(B, keys.START, keys.END, 5, 99, (term("id", "x"),)))
    yield database.scan(Scan(A, key(500), keys.END, 5, 99))
    yield database.scan(Scan(A, key(500), key(503), 5, 99))
    yield database.sweep(Sweep("due", 9, (0, 0), 5, 99))
    yield database.sweep(Sweep("expires", 9, (0, 0), 5, 99))
    yield database.load_bodies([one.key, copy.key])
    yield delete(database, [one, copy])
    yield Garbage(database._backend, [A, B], 1)
    yield commit(database, dropped_queues=[B + 1, B + 2]), database.do_chore()


@pytest.mark.parametrize("history", ["new", "emptied"])
def test_no_operation_reads_the_backlog(database, url, history):
    """PostgreSQL plans by statistics, which here date from when the table was empty."""
    if database.shared:
        for table in ("messages", "header_entries"):
            run_sql(url, f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
    if history == "emptied":
        rows = [row(n) for n in range(3000)]
        commit(database, inserts=rows)
        delete(database, rows)
        run_sql(url, "VACUUM (ANALYZE, TRUNCATE off)" if database.shared else "SELECT 1")
    for number in (10**6, 10**6 + 2, 10**6 + 4):
        list(operations(database, number))

    fields = {"expires": 1 << 40, "durability": TRANSIENT}
    commit(database, inserts=[row(n, headers={"id": str(n)}, **fields) for n in range(BACKLOG)])
    steps = operations(database, 2 * 10**6)
    for _ in range(13):
        with little_work(database._backend):
            next(steps)

    for value in "xyz":
        database.scan(Scan(A, keys.START, keys.END, 5, 99, (term("id", value),)))
    finish_chores(database)
    for values in (["39000"], ["x", "y", "39000"]):
        with little_work(database._backend):
            page = database.scan(Scan(A, keys.START, keys.END, 5, 99, (term("id", *values),)))
        assert ([found.key for found in page.rows], page.reached) == ([key(39000)], keys.END)


@pytest.mark.parametrize("count", [1, 5, 700])
def test_a_usual_commit_or_page_is_one_statement(database, monkeypatch, count):
    backend, statements = database._backend, []
    commit(database, inserts=[row(0)])
    monkeypatch.setattr(database.space, "refresh", lambda: None)
    execute = backend.execute
    monkeypatch.setattr(backend, "execute", lambda *call: statements.append(1) or execute(*call))
    commit(database, inserts=[row(n + 1) for n in range(count)], deletes={key(0): A})
    assert len(database.scan(Scan(A, keys.START, keys.END, 1000, 99)).rows) == count
    assert len(statements) == 2
