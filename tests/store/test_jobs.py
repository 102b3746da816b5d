"""Dedup ids, and the marks and failures that are stored behind a row's headers."""

from stompbroker.core.ports import trailer
from stompbroker.core.ports.store import ID_PREFIX, TRANSIENT
from stompbroker.store import copying
from tests.store.support import A, B, commit, counts, digest, marked, read_all, row

MARK = trailer.mark_for("k")


def test_ids_are_found_by_generation_and_dropped_by_it(database):
    a, b, c = map(digest, range(3))
    commit(database, ids={a: (100, 90), b: (100, 95)})
    commit(database, ids={a: (200, 190), b: (100, 99)})
    assert database.find_ids([100, 200], [c, b, a]) == {a: 190, b: 99}
    assert database.find_ids([], [a]) == {}
    assert (database.load_id_prefixes(200), database.load_id_prefixes(7)) == (a[:ID_PREFIX], b"")
    commit(database, dropped_ids=[100])
    assert database.find_ids([100, 200], [a, b]) == {a: 190}


def test_ids_are_committed_with_their_rows_however_many_or_large(database):
    shapes = [(1, 4), (0, 4), (3000, 4), (1, 3 << 20)]
    for n, (count, size) in enumerate(shapes, 1):
        rows = [row(n * 10_000 + each, body=bytes(size)) for each in range(count)]
        ids = {digest(each): (n, each + 1) for each in range(max(count, 2))}
        commit(database, inserts=rows, ids=ids)
        assert database.find_ids([n], list(ids)) == {each: ids[each][1] for each in ids}
    assert len(read_all(database)) == 3002


def test_a_mark_finds_the_rows_of_one_queue(database):
    rows = [marked(1, MARK), marked(2, MARK, due=5), marked(3, MARK, B), marked(4, b"")]
    commit(database, inserts=rows)
    found = database.find_unique(A, [MARK, trailer.mark_for("other"), MARK])
    assert sorted(found) == [each._replace(body=None) for each in rows[:2]]
    commit(database, dropped_queues=[B])
    assert database.find_unique(B, [MARK]) == []


def test_a_start_names_the_superseded_rows_and_finds_no_transient_one(database, url, open_store):
    rows = [marked(1, MARK), marked(2, MARK), marked(3, MARK, durability=TRANSIENT)]
    commit(database, inserts=rows)
    commit(database, amendments={rows[0].key: (marked(1, trailer.SUPERSEDED).headers, 0)})
    database.close()
    database = open_store(url)
    assert database.opening.superseded == [marked(1, trailer.SUPERSEDED)._replace(body=None)]
    assert counts(database)[A] == (2, 0)
    assert [each.key for each in database.find_unique(A, [MARK])] == [rows[1].key]


def test_a_copy_and_a_backup_have_ids_marks_and_failures(database, url, tmp_path, open_store):
    failed = marked(1, trailer.with_failure(MARK, trailer.Failure(5, "c.1", "é\n")))
    ids = {digest(n): (100 + n % 2, n + 1) for n in range(50)}
    commit(database, inserts=[failed, superseded := marked(2, trailer.SUPERSEDED)], ids=ids)
    database.close()
    copying.copy_store(url, f"sqlite:///{tmp_path}/copy.db", lambda *now: None)
    copying.back_up(url, tmp_path / "backup.db")
    for name in ("copy.db", "backup.db"):
        copy = open_store(f"sqlite:///{tmp_path}/{name}")
        assert (read_all(copy), copy.opening.id_generations) == ([failed, superseded], [100, 101])
        assert copy.opening.superseded == [superseded._replace(body=None)]
        assert copy.find_unique(A, [MARK]) == [failed._replace(body=None)]
        assert copy.find_ids([100, 101], list(ids)) == {each: ids[each][1] for each in ids}


def test_ids_are_copied_into_either_database(tmp_path, url, open_store):
    source = open_store(f"sqlite:///{tmp_path}/source.db")
    commit(source, ids={digest(1): (100, 90)})
    source.close()
    copying.copy_store(f"sqlite:///{tmp_path}/source.db", url, lambda *now: None)
    assert open_store(url).find_ids([100], [digest(1)]) == {digest(1): 90}
