"""Scenarios that `test_disk` runs in a process of their own, under a limit that is real."""

import resource
import sys
from contextlib import suppress
from pathlib import Path

from stompbroker.core.ports.store import Batch
from stompbroker.store import Database
from tests.store.archive.support import numbers, settling
from tests.store.support import Clock, commit, delete, finish_chores, read_all, row, with_queues

BODY = bytes(2100)  # just over half a page, which wastes the most


class Filling:
    def __init__(self, folder, max_size=None):
        self.url = f"sqlite:///{folder}/store.db"
        self.clock = Clock()
        self.database = with_queues(Database.open(self.url, max_size, self.clock))
        self.rows = []
        self._sent = 0

    def send(self, count=10):
        # Each has a body of its own, since the store keeps one object only once.
        rows = [row(self._sent + n, body=bytes(bytearray(BODY))) for n in range(count)]
        self._sent += count
        failure = self.database.commit(Batch(inserts=rows))
        if failure is None:
            self.rows += rows
        return failure

    def fill_room(self):
        while self.database.space.room > 25_000:
            assert self.send() is None

    def fill_until_refused(self):
        return next(filter(None, (self.send() for _ in range(10_000))))

    def rest(self):
        for _ in range(2):
            self.clock.now += 2
            finish_chores(self.database)

    def drain(self):
        assert read_all(self.database) == self.rows
        for start in range(7):  # scattered, so that each commit touches many pages
            some = self.rows[start::7]
            for first in range(0, len(some), 100):
                delete(self.database, some[first : first + 100])
        self.rows = []
        self.rest()

    def restart(self):
        self.database.close()
        self.database = Database.open(self.url, None, self.clock)


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def sends_stop_before_the_limit(folder, words, least):
    store = Filling(folder)
    for _ in range(2):
        store.fill_room()
        space = store.database.space
        assert words in space.shortage
        assert least < space.size <= space.capacity < 1.2 * space.size
        store.drain()
        assert space.room > least / 4


def ignoring_room_fails_cleanly(folder, words):
    store = Filling(folder)
    assert words in store.fill_until_refused()
    assert store.database.space.room == 0
    store.restart()
    store.drain()
    assert store.send() is None


def file_size_limit(folder):
    limit_files(2 << 20)
    sends_stop_before_the_limit(folder, "file size limit of 2097152 bytes", 1.5e6)


def file_size_limit_ignored(folder):
    limit_files(2 << 20)
    ignoring_room_fails_cleanly(folder, "file size limit")


def moves_with_no_room_for_their_copies(folder):
    limit_files(2 << 20)
    store = Filling(folder)
    store.fill_until_refused()
    moved, kept = store.rows[:100], store.rows[100:]
    copies = [row(10**6 + n, body=BODY) for n in range(100)]
    commit(
        store.database,
        inserts=[copy._replace(body=None) for copy in copies],
        body_sources={copy.key: old.key for copy, old in zip(copies, moved, strict=True)},
        deletes={gone.key: gone.queue for gone in (*moved, copies[0])},
    )
    store.restart()
    assert read_all(store.database) == kept + copies[1:]
    assert sum(queue.depth for queue in store.database.opening.queues) == len(kept) + 99


def small_disk(folder):
    sends_stop_before_the_limit(folder, "disk is full", 10e6)


def small_disk_ignored(folder):
    ignoring_room_fails_cleanly(folder, "disk is full")


def disk_filled_by_another_program(folder):
    store = Filling(folder)
    hog = Path(folder, "hog")

    def take_all_space():
        with suppress(OSError), hog.open("ab", buffering=0) as file:
            while file.write(bytes(4096)):
                pass

    for _ in range(100):
        assert store.send() is None
    take_all_space()
    assert "disk is full" in store.fill_until_refused()
    store.rest()
    assert store.database.space.room == 0

    moved = store.rows.pop(0)
    store.rows.append(row(10**6, body=BODY))
    commit(store.database, inserts=store.rows[-1:], deletes={moved.key: moved.queue})
    store.drain()

    take_all_space()
    store.rest()
    assert store.database.space.room == 0
    hog.unlink()
    store.rest()
    assert store.database.space.room > 4e6
    assert store.send() is None


def archive_gives_way(folder):
    store = Filling(folder)
    store.fill_room()
    most = len(store.rows)
    for _ in range(2):
        while store.rows:
            settled, store.rows = store.rows[:100], store.rows[100:]
            commit(store.database, **settling(settled))
        store.rest()
        assert len(numbers(store.database)) > most / 5
        store.fill_room()
        assert len(store.rows) > 0.9 * most
        assert store.database.space.archive_size < 50_000


def archive_under_a_file_size_limit(folder):
    limit_files(4 << 20)
    archive_gives_way(folder)


def archive_on_a_disk_filled_by_another_program(folder):
    store = Filling(folder)
    for _ in range(200):
        assert store.send() is None
    for start in range(0, 1500, 100):
        commit(store.database, **settling(store.rows[start : start + 100]))
    store.rest()
    assert len(numbers(store.database)) > 1000
    with suppress(OSError), Path(folder, "hog").open("ab", buffering=0) as file:
        while file.write(bytes(4096)):
            pass
    commit(store.database, **settling(store.rows[1500:]))
    assert read_all(store.database) == []
    store.rest()
    assert store.database.space.room > 1e6
    assert store.send(100) is None


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
