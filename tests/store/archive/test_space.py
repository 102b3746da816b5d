import pytest

from stompbroker.core.ports.archive import UNBOUNDED, ArchiveChanges, ArchiveLimits, ArchiveScan
from stompbroker.core.ports.store import UNCOUNTED, Batch
from stompbroker.store.copying import back_up, copy_store
from stompbroker.store.errors import NoRoom
from tests.store.archive.support import HOUR, QUEUE, TOPIC, keep, kept, numbers, settling
from tests.store.support import (
    A,
    B,
    commit,
    delete,
    finish_chores,
    read_all,
    row,
    stored,
    with_queues,
)

MB = 1 << 20


def kilobytes(numbers, queue=A):
    return [row(n, queue, bytes(900)) for n in numbers]


def trim(database, now=0, size=UNBOUNDED):
    database.limit_archive(ArchiveLimits(now, size))
    finish_chores(database)


def test_a_shared_body_is_kept_and_counted_once_and_goes_with_its_last_copy(database, url):
    body = bytes(MB)
    rows = [row(1, A, body), row(2, B, body), row(3, B, body), row(4, UNCOUNTED, body)]
    commit(database, inserts=rows, **settling(rows[3:], address=TOPIC))
    commit(database, **settling(rows[:1]))
    commit(database, **settling(rows[1:2]))
    delete(database, rows[2:3])
    assert stored(url) == 1
    assert MB < database.space.archive_size < MB + 1000
    commit(database, archive=ArchiveChanges(erased={1, 3}))
    assert [each.body for each in kept(database)] == [body]
    commit(database, archive=ArchiveChanges(notes={2: b"\t[]"}, erased={2}))
    assert (stored(url), database.space.archive_size) == (0, 0)


@pytest.mark.parametrize("size", [100, 20_000])
def test_an_erased_body_leaves_a_sqlite_file(sqlite_url, open_store, tmp_path, size):
    database = with_queues(open_store(sqlite_url))
    secret = row(2000, body=b"ann@example.com " * (size // 16))
    keep(database, [*kilobytes(range(200)), secret, *kilobytes(range(200, 400))])

    def on_disk():
        return any(b"ann@example.com" in file.read_bytes() for file in tmp_path.iterdir())

    assert on_disk()
    commit(database, archive=ArchiveChanges(erased={201}))
    finish_chores(database)
    assert not on_disk()
    assert numbers(database) == list(range(400))


def test_each_destination_is_trimmed_by_its_own_age(database):
    keep(database, kilobytes(range(3000)), at=1000)
    keep(database, kilobytes(range(3000, 3010)), address=TOPIC, at=2000, retain=1000)
    keep(database, kilobytes(range(3010, 3020)), at=3000)
    trim(database, now=2999)
    assert len(numbers(database, limit=1000)) == 3020
    trim(database, now=3000)
    assert numbers(database, destination=TOPIC) == []
    trim(database, now=HOUR + 2999)
    assert numbers(database) == list(range(3010, 3020))


def test_the_oldest_go_first_past_the_size_even_with_no_time_for_chores(database, url, open_store):
    database.limit_archive(ArchiveLimits(0, MB))
    for start in range(0, 4000, 100):
        keep(database, kilobytes(range(start, start + 100)))
        assert database.space.archive_size < 1.25 * MB
    finish_chores(database)
    left, size = numbers(database), database.space.archive_size
    assert left == list(range(4000 - len(left), 4000))
    assert 0.99 * MB < size <= MB
    database.close()
    assert open_store(url).space.archive_size == size


def test_it_gives_way_to_max_size(url, open_store):
    def fill(database, first):
        rows = []
        while database.space.room > 50_000:
            rows += kilobytes(range(first + len(rows), first + len(rows) + 40))
            commit(database, inserts=rows[-40:])
            assert database.space.size + database.space.archive_size < 2.1 * MB
        return rows

    database = with_queues(open_store(url, max_size=2 * MB))
    rows = fill(database, 0)
    for start in range(0, len(rows), 100):
        commit(database, **settling(rows[start : start + 100]))
    assert len(numbers(database)) > 0.8 * len(rows)
    assert database.space.room > 1.5 * MB
    assert len(fill(database, 10_000)) >= 0.95 * len(rows)
    finish_chores(database)
    assert numbers(database) == []


def test_with_no_room_on_the_disk_it_gives_up_all_and_acks_go_on(database, monkeypatch):
    keep(database, [row(1, UNCOUNTED)], address=TOPIC)
    commit(database, inserts=(live := [row(2), row(3)]))

    def full(*_):
        raise NoRoom("the disk is full")

    monkeypatch.setattr(database._backend, "archive", full)
    changes, published = settling(live[:1]), settling([row(4, UNCOUNTED)], address=TOPIC)
    changes["archive"] = changes["archive"].followed_by(published["archive"])
    changes["deletes"] |= published["deletes"]
    assert database.commit(Batch(inserts=[row(4, UNCOUNTED)], **changes)) is None
    assert (read_all(database), kept(database)) == (live[1:], [])
    assert database.scan_archive(ArchiveScan(destination=TOPIC)).gaps == {TOPIC: 2}
    monkeypatch.undo()
    commit(database, **settling(live[1:]))
    assert numbers(database) == [3]


@pytest.mark.parametrize("way", ["to postgres", "to sqlite", "backup"])
def test_a_copy_has_the_archive(way, sqlite_url, postgres_url, open_store, tmp_path):
    source, target = (sqlite_url, postgres_url)[:: 1 if way == "to postgres" else -1]
    database = with_queues(open_store(source))
    shared = bytes(range(256)) * 20
    rows = [row(n, body=shared if n < 3 else b"%d" % n) for n in range(1200)]
    rows.append(row(5000, body=bytes(9 * MB), headers={"correlation-id": "c"}))
    commit(database, inserts=rows)
    commit(database, **settling(rows[1:]))
    keep(database, [row(6000)], address=TOPIC, state="published", retain=5)
    commit(database, archive=ArchiveChanges(erased={5}, retention={TOPIC: 0}))
    before, size = kept(database, limit=1000), database.space.archive_size
    database.close()
    if way == "backup":
        back_up(source, tmp_path / "store.db")
    else:
        reports = []
        assert copy_store(source, target, lambda *now: reports.append(now))[1:] == (1, 1200)
        assert reports[-1] == (1201, 1201)
    copy = open_store(target)
    assert (kept(copy, limit=1000), copy.space.archive_size) == (before, size)
    assert (read_all(copy), stored(target)) == (rows[:1], 2)
    assert numbers(copy, correlation_id="c") == [5000]
    assert copy.archived_destinations() == {QUEUE: HOUR, TOPIC: 5}
    assert copy.scan_archive(ArchiveScan(destination=TOPIC)).gaps == {TOPIC: 1202}
    trim(copy, now=2 * HOUR)
    assert (kept(copy), copy.space.archive_size) == ([], 0)
