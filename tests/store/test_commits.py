from dataclasses import replace
from random import Random

import pytest

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import TRANSIENT, UNCOUNTED, Batch, QueueRecord
from stompbroker.store import StoreError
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
    stored,
)


@pytest.fixture
def restart(url, open_store):
    def restart(database):
        database.close()
        return open_store(url)

    return restart


def test_each_start_has_a_later_epoch_than_any_committed(database, restart):
    assert database.opening.epoch == 1
    database = restart(database)
    assert database.opening.epoch == 2
    commit(database, epoch=7)
    assert restart(database).opening.epoch == 8


def test_batches_of_every_size_survive_a_restart(database, restart):
    rows = []
    for size in (0, 1, 2, 3, 5, 100, 1022, 1023, 1024, 2500):
        batch = [row(len(rows) + n, body=b"%d" % n) for n in range(size)]
        commit(database, inserts=batch)
        rows += batch
    database = restart(database)
    assert read_all(database) == rows
    assert counts(database) == {A: (len(rows), 0), B: (0, 0)}


def test_large_and_small_bodies_share_a_batch(database):
    sizes = (5, 17 << 20, 0, 700_000, 700_000, 2 << 20, 9 << 20, 16 << 20)
    rows = [row(n, body=Random(n).randbytes(size)) for n, size in enumerate(sizes)]
    commit(database, inserts=rows, deletes={key(0): A})
    assert read_all(database) == rows[1:]


def test_counts_tell_delayed_from_ready_and_leave_out_transient_rows(database, restart):
    rows = [row(1), row(2), row(3, due=5), row(4, due=6), row(5, durability=TRANSIENT), row(6, B)]
    commit(database, inserts=[*rows, row(7, due=1, durability=TRANSIENT)])
    commit(database, deletes={rows[0].key: A, rows[2].key: A, rows[4].key: UNCOUNTED})
    assert counts(restart(database)) == {A: (1, 1), B: (1, 0)}


def test_the_second_delayed_rank_is_counted_read_and_collected(database, url, restart):
    last_rank = 11 << keys.SEQUENCE_BITS
    rows = [row(n, due=5)._replace(key=key(n, last_rank)) for n in range(3)]
    transient = row(3, due=5, durability=TRANSIENT)._replace(key=key(3, last_rank))
    commit(database, inserts=[*rows, transient])
    delete(database, rows[:1])
    database = restart(database)
    finish_chores(database)
    assert (counts(database)[A], read_all(database), stored(url)) == ((0, 2), rows[1:], 2)


def test_a_row_can_return_to_a_key_that_was_deleted_earlier(database, restart):
    commit(database, inserts=[row(1), row(2)])
    waiting = row(1, due=5)
    commit(database, inserts=[waiting], deletes={key(1): A})
    database = restart(database)
    back = row(1, nacks=1)
    moves = {"body_sources": {back.key: waiting.key}, "deletes": {waiting.key: A}}
    commit(database, inserts=[back._replace(body=None)], **moves)
    finish_chores(database)
    database = restart(database)
    assert (counts(database)[A], read_all(database)) == ((2, 0), [back, row(2)])


def test_a_queues_record_is_kept_whole_and_changing_it_keeps_its_counts(database, restart):
    address = "/queue/" + "".join(chr(0x4E00 + n * 7) for n in range(3000)) + "\0'%s;"
    options = {"a\0": 'é"\n', "": ""}
    record = QueueRecord(A, "pattern", address, True, True, "/topic/é", "a = '\0'", True, options)
    commit(database, inserts=[row(1)])
    commit(database, queues={A: record})
    first = restart(database).opening.queues[0]
    assert (first.record, first.depth) == (record, 1)


def test_many_queues_are_made_and_changed_in_one_batch(database, restart):
    records = [QueueRecord(A + n, "queue", f"/queue/{n}", paused=n % 3 == 0) for n in range(150)]
    inserts = [row(n, record.id) for n, record in enumerate(records)]
    commit(database, queues={record.id: record for record in records}, inserts=inserts)
    queues = restart(database).opening.queues
    assert [(queue.record, queue.depth) for queue in queues] == [(r, 1) for r in records]


@pytest.mark.parametrize("body", [b"", b"a\0b", b"x" * (9 << 20)], ids=["empty", "small", "large"])
def test_a_row_takes_its_body_from_a_stored_or_an_earlier_row(database, body):
    commit(database, inserts=[row(1, body=body)])
    rows = [row(2, B, body), row(3, B, body), row(4, B, b"new"), row(5, B, b"new")]
    sources = {key(2): key(1), key(3): key(2), key(5): key(4)}
    inserts = [r._replace(body=None) if r.key in sources else r for r in rows]
    commit(database, inserts=inserts, body_sources=sources, deletes={key(1): A})
    assert (read_all(database, A), read_all(database, B)) == ([], rows)


def test_amendments_change_headers_and_crashes_only(database):
    rows = [row(n) for n in range(1500)]
    amended = [row(n, headers={"redelivered": "é" * (n % 3)}, crashes=n) for n in range(1500)]
    commit(database, inserts=rows[:-1])
    amendments = {r.key: (r.headers, r.crashes) for r in [*amended, row(9999)]}
    commit(database, inserts=rows[-1:], amendments=amendments, deletes={key(0): A})
    assert read_all(database) == amended[1:]


def test_a_row_can_come_and_go_in_one_batch(database, restart):
    commit(database, inserts=[row(1), row(2)], deletes={key(1): A})
    database = restart(database)
    assert (read_all(database), counts(database)[A]) == ([row(2)], (1, 0))


@pytest.mark.parametrize("others", [0, 3000, 11_000])
def test_a_batch_that_cannot_be_stored_writes_nothing(database, restart, others):
    commit(database, inserts=[row(0)])
    inserts = [*(row(n + 1) for n in range(others)), row(20_000, expires=1 << 70)]
    assert "too large" in database.commit(Batch(inserts=inserts, deletes={key(0): A}))
    commit(database, inserts=[row(1)])
    database = restart(database)
    assert (read_all(database), counts(database)[A]) == ([row(0), row(1)], (2, 0))


def test_a_key_used_twice_loses_the_store_instead_of_a_message(database, restart):
    commit(database, inserts=[row(1)])
    with pytest.raises(StoreError, match=r"(?i)unique"):
        database.commit(Batch(inserts=[row(2), row(1, body=b"other")]))
    assert read_all(restart(database)) == [row(1)]


def test_a_dropped_queues_rows_vanish_at_once_and_are_deleted_in_slices(database, url):
    commit(database, inserts=[*(row(n) for n in range(3500)), row(5000, B)])
    commit(database, dropped_queues=[A])
    assert (read_all(database), stored(url)) == ([], 3501)
    assert finish_chores(database) >= 3
    assert (read_all(database, B), stored(url)) == ([row(5000, B)], 1)


def test_many_small_dropped_queues_go_in_one_slice(database, url):
    ids = range(B + 1, B + 900)
    commit(database, inserts=[row(n, queue) for n, queue in enumerate(ids[::2])])
    commit(database, dropped_queues=list(ids))
    database.do_chore()
    assert stored(url) == 0


def test_a_slice_of_large_garbage_is_bounded_in_bytes(database, url):
    commit(database, inserts=[row(n, body=bytes(3 << 20)) for n in range(3)], dropped_queues=[A])
    database.do_chore()
    assert stored(url) == 2


def test_a_restart_finishes_drops_and_forgets_temporary_queues(database, url, restart):
    temporary = B + 1
    commit(database, inserts=[row(1), row(2, temporary), row(3, B)], dropped_queues=[A])
    assert read_all(database, temporary) == [row(2, temporary)]
    database = restart(database)
    assert counts(database) == {B: (1, 0)}
    assert read_all(database, A) == read_all(database, temporary) == []
    finish_chores(database)
    assert stored(url) == 1


def test_a_queue_that_takes_a_dropped_ones_id_starts_empty(database):
    record = QueueRecord(A, "queue", "/queue/a")
    commit(database, inserts=[row(1)], dropped_queues=[A])
    commit(database, queues={A: replace(record, address="/queue/new")}, inserts=[row(2)])
    finish_chores(database)
    assert read_all(database) == [row(2)]


def test_transient_rows_last_for_their_run_only(database, url, restart):
    old = [row(n, rank=rank, durability=TRANSIENT) for n, rank in enumerate(keys.RANKS)]
    old += [row(100 + n, durability=TRANSIENT) for n in range(2500)]
    commit(database, inserts=[*old, row(20, due=5, durability=TRANSIENT), row(9000)], epoch=2)
    finish_chores(database)
    assert len(read_all(database)) == len(old) + 2

    database = restart(database)
    new = row(0, epoch=3, durability=TRANSIENT)
    commit(database, inserts=[new])
    assert read_all(database) == [row(9000), new]
    finish_chores(database)
    assert (read_all(database), stored(url)) == ([row(9000), new], 2)
    delete(database, [new])
    assert counts(restart(database))[A] == (1, 0)
