"""Copies of a message share one body, in the store and once they are read."""

import sys
from random import Random

import pytest

from stompbroker.core.ports.store import SHARED_BODY, TRANSIENT, Batch, Sweep
from stompbroker.store import StoreError, copying, known_bodies
from stompbroker.store.errors import NoRoom
from tests.store.support import (
    A,
    B,
    commit,
    counts,
    delete,
    finish_chores,
    key,
    read_all,
    row,
    run_sql,
    stored,
)

KB, MB = 1 << 10, 1 << 20


def body_bytes(url):
    return run_sql(url, "SELECT coalesce(sum(length(body)), 0) FROM messages")[0][0]


def copies(count, size=10 * KB, first=0, **fields):
    """They take turns between the queues A and B."""
    body = Random(first).randbytes(size)
    return [row(first + n, (A, B)[n % 2], body, **fields) for n in range(count)]


def everything(database):
    return sorted(read_all(database, A) + read_all(database, B))


def move(database, old, number, with_body=False):
    new = row(number, B, old.body)
    sources = {} if with_body else {new.key: old.key}
    insert = new if with_body else new._replace(body=None)
    commit(database, inserts=[insert], body_sources=sources, deletes={old.key: old.queue})
    return new


@pytest.mark.parametrize(
    ("count", "size"), [(2, SHARED_BODY), (1500, 10 * KB), (1000, MB), (3, 3 * MB), (2, 9 * MB)]
)
def test_a_body_is_stored_once_and_goes_with_its_last_copy(database, url, open_store, count, size):
    rows, empty = copies(count, size), database.space.size
    commit(database, inserts=rows)
    assert body_bytes(url) == size
    assert database.space.size - empty < size * 1.05 + 300 * count + 20 * KB
    database.close()
    database = open_store(url)
    finish_chores(database)
    assert counts(database) == {A: ((count + 1) // 2, 0), B: (count // 2, 0)}
    found = everything(database)
    assert [each[:-1] for each in found] == [each[:-1] for each in rows]
    assert len({id(each.body) for each in found}) == 1
    delete(database, rows[1:])
    assert everything(database) == rows[:1]
    delete(database, rows[:1])
    database.space.refresh()
    assert stored(url) == 0
    assert database.space.size <= empty + (0 if database.shared else 20 * KB)


def test_small_bodies_and_lone_ones_stay_in_their_rows(database, url):
    rows = [*copies(2, SHARED_BODY - 1), *copies(1, MB, first=10)]
    commit(database, inserts=rows)
    assert (stored(url), everything(database)) == (3, rows)


def test_every_kind_of_read_gives_the_same_object_or_leaves_it_out(database, url, open_store):
    rows = copies(4, expires=5)
    commit(database, inserts=rows)
    database.close()
    database = open_store(url)
    bodies = [
        *(each.body for each in everything(database)),
        *(each.body for each in database.sweep(Sweep("expires", 9, (0, 0), 9, MB)).rows),
        *database.load_bodies([key(0), key(3), key(99)]).values(),
    ]
    assert bodies == [rows[0].body] * 10
    assert len(set(map(id, bodies))) == 1
    assert [each.body for each in read_all(database, max_body=KB)] == [None, None]


@pytest.mark.parametrize("with_body", [False, True])
def test_copies_that_move_one_by_one_go_on_sharing(database, url, open_store, with_body):
    commit(database, inserts=copies(4))
    database.close()
    database = open_store(url)
    moved = [move(database, old, 10 + n, with_body) for n, old in enumerate(everything(database))]
    assert (everything(database), body_bytes(url)) == (moved, 10 * KB)
    delete(database, moved[1:])
    last = move(database, moved[0], 20, with_body)
    assert (everything(database), body_bytes(url)) == ([last], 10 * KB)
    delete(database, [last])
    assert stored(url) == 0


@pytest.mark.parametrize("count", [1, 2])
def test_many_rows_that_take_one_stored_body_share_it(database, url, count):
    commit(database, inserts=(old := copies(count)))
    new = [row(10 + n, body=old[0].body) for n in range(5)]
    inserts, sources = [r._replace(body=None) for r in new], {r.key: key(0) for r in new}
    commit(database, inserts=inserts, body_sources=sources, deletes={key(0): A})
    assert (everything(database), body_bytes(url)) == (old[1:] + new, 10 * KB)


def test_a_body_that_was_freed_is_written_again_for_a_later_copy(database, url):
    rows = copies(5)
    commit(database, inserts=rows[:2])
    delete(database, rows[:2])
    commit(database, inserts=rows[2:3])
    commit(database, inserts=rows[3:])
    assert everything(database) == rows[2:]
    delete(database, rows[2:])
    assert stored(url) == 0


def test_a_commit_that_fails_leaves_no_body_and_can_be_tried_again(database, url):
    rows = copies(2)
    assert "too large" in database.commit(Batch(inserts=[*rows, row(9, expires=1 << 70)]))
    assert stored(url) == 0
    commit(database, inserts=rows)
    assert (everything(database), body_bytes(url)) == (rows, 10 * KB)


@pytest.mark.parametrize("moving", [1, 2])
def test_a_move_into_the_space_of_its_old_rows_keeps_the_body(database, url, monkeypatch, moving):
    def no_room(write, may_use_reserve):
        raise NoRoom("full")

    commit(database, inserts=(old := copies(2)))
    monkeypatch.setattr(database, "_write_or_make_room", no_room)
    new = [row(10 + n, B, old[0].body) for n in range(moving)]
    commit(
        database,
        inserts=[each._replace(body=None) for each in new],
        body_sources={new[n].key: old[n].key for n in range(moving)},
        deletes={each.key: each.queue for each in old[:moving]},
    )
    assert (everything(database), body_bytes(url)) == (old[moving:] + new, 10 * KB)


def test_copies_can_be_amended_or_come_and_go_in_one_batch(database, url):
    rows = copies(2)
    commit(database, inserts=rows, deletes={each.key: each.queue for each in rows})
    assert stored(url) == 0
    commit(database, inserts=rows, amendments={key(0): (b"new", 1)}, deletes={key(1): B})
    assert everything(database) == [rows[0]._replace(headers=b"new", crashes=1)]


def test_garbage_frees_the_bodies_that_only_it_shares(database, url, open_store):
    kept = copies(2)
    dropped = [each._replace(queue=B) for each in copies(2, first=10)]
    commit(database, inserts=kept + dropped + copies(4, first=20, durability=TRANSIENT))
    commit(database, dropped_queues=[B])
    database.close()
    database = open_store(url)
    finish_chores(database)
    assert (everything(database), stored(url), body_bytes(url)) == (kept[:1], 2, 10 * KB)


def test_a_copy_or_backup_shares_them_too(database, url, tmp_path, postgres_server, open_store):
    rows = [*copies(6), *copies(3, 3 * MB, first=10), *copies(1, 3 * MB, first=20), row(30)]
    commit(database, inserts=rows + copies(2, first=40, durability=TRANSIENT))
    database.close()
    targets = [f"sqlite:///{tmp_path}/copy.db", postgres_server.new_database()]
    for target in targets:
        reports = []
        assert copying.copy_store(url, target, lambda *now, to=reports: to.append(now)) == (
            2,
            11,
            0,
        )
        assert (reports[-1], body_bytes(target)) == ((11, 11), 10 * KB + 6 * MB + 4)
    copying.back_up(url, tmp_path / "backup.db")
    for target in (*targets, f"sqlite:///{tmp_path}/backup.db"):
        copy = open_store(target)
        finish_chores(copy)
        commit(copy, inserts=(more := copies(2, first=50)))
        assert everything(copy) == rows + more
        delete(copy, rows + more)
        assert stored(target) == 0


def test_a_body_that_another_program_deleted_is_damage(database, url, open_store):
    commit(database, inserts=copies(2))
    database.close()
    run_sql(url, "DELETE FROM messages WHERE queue = 0")
    with pytest.raises(StoreError, match=r"damaged .*body is missing"):
        read_all(open_store(url))


def test_a_body_stays_in_memory_only_while_it_is_used(database, clock):
    commit(database, inserts=copies(2))
    body = read_all(database)[0].body
    clock.now += 2
    database.do_chore()
    assert read_all(database, B)[0].body is body
    assert sys.getrefcount(body) == 3
    del body
    clock.now += 2
    database.do_chore()
    assert database._shared.known.get(1) is None


def test_the_bodies_that_are_known_have_a_bound():
    known, used = known_bodies.KnownBodies(), []
    for number in range(1, 101):
        known.add(number, bytes(MB))
    assert sum(len(known.get(n) or b"") for n in range(101)) <= known_bodies.SPARE_BYTES + 2 * MB
    for number in range(101, 2 * known_bodies.MOST_BODIES):
        used.append(b"%d" % number)
        known.add(number, used[-1])
    assert 0 < sum(map(bool, map(known.key_of, used))) <= known_bodies.MOST_BODIES
    assert known.key_of(used[-1]) == number
