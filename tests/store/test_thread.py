import threading
from queue import SimpleQueue

import pytest

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import Batch, Scan, Sweep
from stompbroker.store import StoreThread, thread
from tests.store.support import A, B, commit, key, read_all, row, stored, wait_until, with_queues

EVERYTHING = Scan(A, keys.START, keys.END, 1000, 1000)


class Harness:
    """Stands for the reactor. While `gate` is closed, the store's thread stops at a reply."""

    def __init__(self, database, step_out):
        self.posted = SimpleQueue()
        self.gate = threading.Event()
        self.gate.set()
        self.replies = []
        self.outings = []
        self.store = StoreThread(
            database, self._post, self.reply("lost"), step_out and self._step_out
        )

    def _step_out(self, work, then):
        self.outings.append((work, then))

    def _post(self, function):
        self.posted.put(function)
        self.gate.wait()

    def reply(self, name):
        return lambda answer: self.replies.append((name, answer))

    def hold(self):
        self.gate.clear()
        self.store.load_bodies([], lambda bodies: None)
        self.posted.get(timeout=30)()

    def take(self, count):
        self.gate.set()
        for _ in range(count):
            self.posted.get(timeout=30)()
        taken, self.replies = self.replies, []
        return taken


@pytest.fixture
def start():
    started = []

    def start(database, step_out=None):
        started.append(Harness(database, step_out))
        return started[-1]

    yield start
    for harness in started:
        harness.gate.set()
        harness.store.close()


def test_a_commit_overtakes_waiting_reads_and_they_show_it(database, start):
    harness = start(database)
    store, one = harness.store, row(1, expires=5)
    harness.hold()
    store.scan(EVERYTHING, harness.reply("scan"))
    store.sweep(Sweep("expires", 9, (0, 0), 9, 9), harness.reply("sweep"))
    store.load_bodies([key(1)], harness.reply("bodies"))
    store.commit(Batch(inserts=[one]), harness.reply("commit"))
    assert harness.take(4) == [
        ("commit", None),
        ("scan", ([one], keys.END)),
        ("sweep", ([one], 0)),
        ("bodies", {key(1): b"body"}),
    ]


def test_reads_get_a_turn_between_commits(database, start):
    harness = start(database)
    harness.hold()
    for number in range(3):
        harness.store.commit(Batch(inserts=[row(number)]), harness.reply("commit"))
    for _ in range(3):
        harness.store.scan(EVERYTHING, harness.reply("scan"))
    assert [len(page.rows) for _, page in harness.take(6)[1::2]] == [1, 2, 3]


def test_chores_get_done_while_commits_never_stop(database, start, url):
    commit(database, inserts=[row(n, B) for n in range(3000)], dropped_queues=[B])
    harness = start(database)
    for number in range(5000, 50_000):
        batch = Batch(inserts=[row(number)], deletes={key(number): A})
        harness.store.commit(batch, harness.reply("commit"))
        assert harness.take(1) == [("commit", None)]
        if number % 50 == 0 and not stored(url):
            return
    pytest.fail("the dropped rows are still there")


def test_a_sweep_is_answered_once_garbage_is_out_of_its_way(database, start):
    live = row(9000, expires=7)
    commit(
        database, inserts=[*(row(n, B, expires=5) for n in range(5000)), live], dropped_queues=[B]
    )
    harness = start(database)
    harness.store.sweep(Sweep("expires", 9, (0, 0), 9, 9), harness.reply("sweep"))
    assert harness.take(1) == [("sweep", ([live], 0))]


def test_room_comes_back_while_nothing_is_asked(url, open_store, start):
    database = with_queues(open_store(url, max_size=1 << 20))
    commit(database, inserts=[row(1, body=bytes(1 << 20))])
    harness = start(database)
    store = harness.store
    assert (store.room, store.capacity) == (0, 1 << 20)
    assert store.size > store.capacity
    assert "max_size" in store.shortage
    store.commit(Batch(dropped_queues=[A]), harness.reply("commit"))
    wait_until(lambda: store.room > 900_000)


def test_closing_finishes_the_commit_and_frees_the_store(database, start, url, open_store):
    harness = start(database)
    harness.hold()
    harness.store.commit(Batch(inserts=[row(1)]), harness.reply("commit"))
    closer = threading.Thread(target=harness.store.close)
    closer.start()
    assert harness.take(1) == [("commit", None)]
    closer.join()
    assert not harness.store.holds_lock()
    assert read_all(open_store(url)) == [row(1)]


def test_a_failed_commit_is_a_reply_and_work_goes_on(database, start):
    harness = start(database)
    harness.store.commit(Batch(inserts=[row(1, expires=1 << 70)]), harness.reply("commit"))
    harness.store.scan(EVERYTHING, harness.reply("scan"))
    assert dict(harness.take(2)) == {
        "commit": "a value is too large for the store",
        "scan": ([], keys.END),
    }


def test_a_lost_store_says_so_once_and_never_replies_again(database, start):
    harness = start(database)
    harness.hold()
    harness.store.commit(Batch(inserts=[row(1), row(1)]), harness.reply("commit"))
    harness.store.scan(EVERYTHING, harness.reply("scan"))
    [(name, reason)] = harness.take(1)
    assert name == "lost"
    assert database.label in reason
    assert not harness.store.holds_lock()
    harness.store.commit(Batch(inserts=[row(2)]), harness.reply("commit"))
    harness.store.close()
    assert harness.posted.empty()


@pytest.fixture
def lending(tmp_path, open_store, start, monkeypatch):
    """An idle store whose disk counts as fast, and whose thread wakes only when it is asked to."""
    monkeypatch.setattr(thread, "TICK_SECONDS", 600)
    harness = start(with_queues(open_store(f"sqlite:///{tmp_path}/lent.db")), step_out=True)
    monkeypatch.setattr(thread, "FAST_COMMIT", 600)
    harness.store.scan(EVERYTHING, harness.reply("scan"))
    harness.take(1)
    wait_until(lambda: harness.store._wakeups.empty() and not harness.store._in_use.locked())
    return harness


def test_a_small_commit_is_done_and_answered_without_the_thread(lending):
    lending.store.commit(Batch(inserts=[row(1)]), lending.reply("commit"))
    [(work, then)] = lending.outings
    work()
    then()
    assert lending.replies == [("commit", None)]
    assert lending.posted.empty()


@pytest.mark.parametrize("rows", [[row(n) for n in range(20)], [row(1, body=bytes(50_000))]])
def test_a_large_commit_is_left_to_the_thread(lending, rows):
    lending.store.commit(Batch(inserts=rows), lending.reply("commit"))
    assert lending.take(1) == [("commit", None)]
    assert not lending.outings


def test_commits_are_left_to_the_thread_once_the_disk_is_slow(lending, monkeypatch):
    monkeypatch.setattr(thread, "FAST_COMMIT", 1e-9)
    lending.store.commit(Batch(inserts=[row(1)]), lending.reply("commit"))
    assert lending.take(1) == [("commit", None)]
    assert not lending.outings


def test_the_thread_does_a_commit_for_which_the_broker_could_not_be_spared(lending):
    lending.store.commit(Batch(inserts=[row(1)]), lending.reply("commit"))
    [(_, then)] = lending.outings
    then()
    assert lending.take(1) == [("commit", None)]


def test_replies_keep_the_order_of_the_work_whichever_thread_did_it(lending):
    store = lending.store
    store.scan(EVERYTHING, lending.reply("before"))
    wait_until(lambda: not lending.posted.empty() and not store._in_use.locked())
    store.commit(Batch(inserts=[row(1)]), lending.reply("commit"))
    [(work, then)] = lending.outings
    work()
    store.scan(EVERYTHING, lending.reply("after"))
    replies = lending.take(2)
    then()
    assert replies + lending.replies == [
        ("before", ([], keys.END)),
        ("commit", None),
        ("after", ([row(1)], keys.END)),
    ]


def test_a_store_that_is_lost_while_it_is_lent_says_so(lending):
    lending.store.commit(Batch(inserts=[row(1), row(1)]), lending.reply("commit"))
    [(work, then)] = lending.outings
    work()
    then()
    assert [name for name, _ in lending.take(1)] == ["lost"]
    assert not lending.store.holds_lock()
