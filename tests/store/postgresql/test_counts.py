import psycopg

from stompbroker.core.ports.store import QueueRecord
from stompbroker.store.postgresql import counts as merging
from tests.store.postgresql.support import BROKERS
from tests.store.support import A, B, commit, counts, delete, key, row, run_sql, stored

VERSIONS = "SELECT xmin::text FROM queues UNION ALL SELECT xmin::text FROM store_state"


def test_commits_rewrite_no_row_that_a_long_snapshot_would_keep(database, url):
    with psycopg.connect(url) as dump:
        dump.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        before = dump.execute(VERSIONS).fetchall()
        for number in range(20):
            commit(database, inserts=[row(number), row(100 + number)], deletes={key(number): A})
            database.do_chore()
        assert run_sql(url, VERSIONS) == before


def test_changes_are_merged_when_they_are_old_or_many(database, url, clock, monkeypatch):
    depth = f"SELECT depth, delayed FROM queues WHERE id = {A}"
    rows = [row(1), row(2), row(3, due=5)]
    commit(database, inserts=rows)
    database.space.refresh()
    size = database.space.size
    clock.now += merging.MERGE_SECONDS
    database.do_chore()
    database.space.refresh()
    assert (run_sql(url, depth), stored(url, "count_changes")) == ([(2, 1)], 0)
    assert database.space.size == size > 0

    monkeypatch.setattr(merging, "MERGE_ROWS", 3)
    for one in rows:
        delete(database, [one])
    clock.now += 1
    database.do_chore()
    assert (run_sql(url, depth), database.space.size) == ([(0, 0)], 0)


def test_counts_are_merged_at_a_stop_and_after_a_crash(database, url, open_store):
    commit(database, inserts=[row(1)])
    database.close()
    assert run_sql(url, f"SELECT depth FROM queues WHERE id = {A}") == [(1,)]

    crashing = open_store(url)
    commit(crashing, inserts=[row(2)])
    run_sql(url, f"SELECT pg_terminate_backend(pid, 30000) {BROKERS}")
    assert counts(open_store(url))[A] == (2, 0)


def test_a_queue_inherits_no_counts_from_an_earlier_use_of_its_id(database, url, open_store):
    temporary = B + 1
    commit(database, inserts=[row(1), row(2, B), row(3, temporary)])
    commit(database, dropped_queues=[A, temporary])
    commit(database, queues={n: QueueRecord(n, "queue", f"/queue/{n}") for n in (A, temporary)})
    database.close()
    assert counts(open_store(url)) == {A: (0, 0), B: (1, 0), temporary: (0, 0)}
