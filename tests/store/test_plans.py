"""A statement's work must grow no faster than the lists that it is given. It is counted."""

import json

import pytest

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import SHARED_BODY, QueueRecord, Scan, Sweep
from stompbroker.core.ports.trailer import mark_for
from stompbroker.store.known_bodies import KnownBodies
from tests.store.support import A, B, commit, delete, digest, key, marked, row, run_sql, term

BACKLOG = 20_000
COMMON_MARK = mark_for("a key that many queues have")
QUEUES = range(B + 1, B + 3001)
# For each item of a list, in SQLite's instructions and in the rows that PostgreSQL's plans touch.
MOST_STEPS, MOST_ROWS = 400, 25
EXPLAIN = {
    "log_min_duration": "0",
    "log_analyze": "on",
    "log_timing": "off",
    "log_nested_statements": "on",
    "log_format": "json",
    "log_level": "warning",
}


def merge_counts(database):
    if database.shared:
        database._backend._counts.merge()


def rows_touched(plan):
    removed = sum(count for name, count in plan.items() if name.startswith("Rows Removed"))
    own = max(plan["Actual Rows"] + removed, 1) * plan["Actual Loops"]
    return own + sum(map(rows_touched, plan.get("Plans", ())))


def work_of(backend, operation):
    """As a share of the most that one item may cost."""
    work = []
    if not backend.shared:
        backend.connection.set_progress_handler(lambda: work.append(100), 100)
        operation()
        return sum(work) / MOST_STEPS

    def explained(notice):
        plan = json.loads(notice.message_primary.partition("plan:")[2])["Plan"]
        work.append(rows_touched(plan))

    backend.execute("LOAD 'auto_explain'")
    for name, value in EXPLAIN.items():
        backend.execute(f"SET auto_explain.{name} = '{value}'")
    backend.connection.add_notice_handler(explained)
    operation()
    backend.connection.remove_notice_handler(explained)
    backend.execute("SET auto_explain.log_min_duration = -1")
    return sum(work) / MOST_ROWS


def operations(database, first, count):
    """Each has a list of `count` items."""
    ids = QUEUES[:count]
    rows = [row(first + n, headers={"id": "x"}, expires=5) for n in range(count)]
    listed = [each.key for each in rows]
    moved = [row(first + count + n, ids[n], due=5)._replace(body=None) for n in range(count)]
    sources = {new.key: old.key for new, old in zip(moved, rows, strict=True)}
    one, bodies = bytes(SHARED_BODY), [bytes(SHARED_BODY) for _ in range(count // 2)]
    fanned = [row(first + 2 * count + n, B, one) for n in range(count)]
    pairs = [row(first + 3 * count + n, B, bodies[n // 2]) for n in range(count)]
    marks = [mark_for(str(first + n)) for n in range(count)]
    keyed = [marked(first + 4 * count + n, mark) for n, mark in enumerate(marks)]
    dedup_ids = {digest(first + n): (first, 5) for n in range(count)}
    records = {id: QueueRecord(id, "queue", f"/queue/{id}") for id in ids}
    scan = Scan(A, key(first - 1), keys.END, count, 99)

    def read(answer):
        assert len(answer) == count

    def load_shared_bodies():
        database._shared.known = KnownBodies()
        read(database.load_bodies([each.key for each in pairs]))

    return {
        "save queues": lambda: commit(database, queues=records),
        "insert": lambda: commit(database, inserts=rows),
        "amend": lambda: commit(database, amendments={r.key: (r.headers, 1) for r in rows}),
        "page": lambda: read(database.scan(scan).rows),
        "search": lambda: read(database.scan(scan._replace(terms=(term("id", "x"),))).rows),
        "read by keys": lambda: read(database.scan(scan._replace(after=0, keys=listed)).rows),
        "load bodies": lambda: read(database.load_bodies(listed)),
        "sweep": lambda: read(database.sweep(Sweep("expires", 9, (0, 0), count, 99)).rows),
        "copy to many queues": lambda: commit(database, inserts=moved, body_sources=sources),
        "merge counts": lambda: merge_counts(database),
        "delete": lambda: delete(database, rows),
        "share one body": lambda: commit(database, inserts=fanned),
        "free one body": lambda: delete(database, fanned),
        "share many bodies": lambda: commit(database, inserts=pairs),
        "load shared bodies": load_shared_bodies,
        "free many bodies": lambda: delete(database, pairs),
        "insert with marks": lambda: commit(database, inserts=keyed),
        "find marks": lambda: read(database.find_unique(A, [*marks, COMMON_MARK])),
        "find superseded rows": database._marks.superseded,
        "add ids": lambda: commit(database, ids=dedup_ids),
        "find ids": lambda: read(database.find_ids([1, 2, first], list(dedup_ids))),
        "load a generation": lambda: database.load_id_prefixes(first),
        "list generations": database._ids.generations,
        "drop a generation": lambda: commit(database, dropped_ids=[first]),
        "drop queues": lambda: commit(database, dropped_queues=list(ids)),
        "sweep past dropped queues": lambda: database.sweep(Sweep("due", 9, (0, 0), count, 99)),
        "collect garbage": lambda: [database.do_chore() for _ in range(count // 1000 + 2)],
    }


@pytest.mark.parametrize("statistics", ["of empty tables", "of full tables"])
def test_work_is_in_proportion_to_the_list(database, url, statistics):
    """PostgreSQL keeps the plan that it makes once a statement has run a few times."""
    if not database.shared and statistics == "of full tables":
        pytest.skip("SQLite is given no statistics")
    if database.shared:
        for table in ("messages", "queues", "count_changes", "dedup_ids"):
            run_sql(url, f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
        run_sql(url, "VACUUM ANALYZE")
    for attempt in range(7):
        for operation in operations(database, 10**6 + 100 * attempt, 2).values():
            operation()
    others = {id: QueueRecord(id, "queue", f"/queue/{id}") for id in range(B + 5000, B + 10_000)}
    backlog = [marked(n, mark_for(str(n)), expires=1 << 40) for n in range(BACKLOG)]
    backlog += [marked(BACKLOG + n, COMMON_MARK, id) for n, id in enumerate(others)]
    remembered = {digest(n): (1 + n % 4, 5) for n in range(BACKLOG)}
    commit(database, queues=others, inserts=backlog, ids=remembered)
    merge_counts(database)
    if statistics == "of full tables":
        run_sql(url, "ANALYZE")
    for count in (100, 3000):
        for name, operation in operations(database, count * 10**5, count).items():
            assert 0 <= work_of(database._backend, operation) < count, (name, count)
