import random

import pytest

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import TRANSIENT, Scan
from stompbroker.store import header_entries, header_index, reader
from stompbroker.wire import decode_headers
from tests.store.support import (
    A,
    B,
    commit,
    delete,
    finish_chores,
    pages,
    read_all,
    row,
    stored,
    term,
    with_queues,
)

BACKLOG = 1000


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    """A thousand rows then take many stretches, slices and segments."""
    scaled = {"MANY_ROWS": 20, "ROWS_IN_ALL": 500, "SEGMENT_ROWS": 150, "SLICE_ROWS": 60}
    for name, value in (scaled | {"FEW_PENDING": 5}).items():
        monkeypatch.setattr(header_index, name, value)
    monkeypatch.setattr(header_entries, "DELETE_ROWS", 70)
    monkeypatch.setattr(reader, "SEARCH_BYTES", 40_000)


def reply(number, value=None, **fields):
    return row(number, headers={"id": value or f"r:{number}", "kind": "reply"}, **fields)


def search(database, value):
    return [page.rows for page in pages(database, terms=[term("id", value)])]


@pytest.fixture
def backlog(database):
    rows = [reply(2 * n) for n in range(BACKLOG)]
    commit(database, inserts=[*rows, reply(1, "r:0", queue=B)])
    return rows


@pytest.fixture
def indexed(database, backlog):
    for value in "xyz":
        search(database, value)
    assert finish_chores(database) > 10
    return database


@pytest.mark.parametrize("purged", [False, True])
def test_rows_that_return_to_their_keys_are_found_once(indexed, backlog, purged):
    delete(indexed, backlog[:400])
    if purged:
        finish_chores(indexed)
    returned = [*backlog[:20], reply(40, "changed")]
    delayed = reply(1, "r:0", due=5)
    delayed = delayed._replace(key=delayed.key + (1 << keys.SEQUENCE_BITS))
    commit(indexed, inserts=[*returned, delayed])
    for _ in ("before they are entered", "after"):
        assert read_all(indexed, terms=[term("id", "r:0")]) == [backlog[0], delayed]
        assert read_all(indexed, terms=[term("id", "r:40")]) == []
        assert read_all(indexed, terms=[term("id", "r:40", "changed")]) == returned[-1:]
        finish_chores(indexed)


def test_one_or_two_searches_build_nothing(database, backlog, url):
    for value in "xy":
        assert len(search(database, value)) > 5
    finish_chores(database)
    assert stored(url, "header_entries") == 0


def test_the_same_search_made_again_and_again_builds_an_index(database, backlog):
    for _ in range(3):
        search(database, "x")
    finish_chores(database)
    assert search(database, "x") == [[]]


def test_with_an_index_a_new_search_ends_in_one_scan(indexed, backlog, url):
    assert stored(url, "header_entries") == BACKLOG
    for one in (backlog[0], backlog[500], backlog[-1]):
        assert search(indexed, decode_headers(one.headers)["id"]) == [[one]]
    assert search(indexed, "r:") == [[]]
    both = (term("kind", "reply"), term("id", "r:4", "r:1900"))
    assert indexed.scan(Scan(A, 0, keys.END, 9, 9, both)) == ([backlog[2], backlog[950]], keys.END)


def test_a_message_that_is_soon_consumed_is_found_but_never_entered(indexed, url):
    commit(indexed, inserts=[reply(5000)])
    assert search(indexed, "r:5000") == [[reply(5000)]]
    delete(indexed, [reply(5000)])
    finish_chores(indexed)
    assert (search(indexed, "r:5000"), stored(url, "header_entries")) == ([[]], BACKLOG)


def test_long_values_that_begin_alike_are_told_apart(indexed):
    rows = [reply(5000 + n, "x" * 3000 + str(n)) for n in range(20)]
    commit(indexed, inserts=rows)
    finish_chores(indexed)
    assert search(indexed, "x" * 3000 + "7") == [[rows[7]]]


def test_entries_go_some_time_after_their_rows(indexed, backlog, url):
    delete(indexed, backlog[:-1])
    finish_chores(indexed)
    assert stored(url, "header_entries") == 1
    assert search(indexed, "r:1998") == [backlog[-1:]]


def test_an_index_is_dropped_once_it_goes_unused(indexed, clock, url):
    for _ in range(3):
        clock.now += header_index.IDLE_SECONDS - 1
        finish_chores(indexed)
        assert search(indexed, "x") == [[]]
    clock.now += header_index.IDLE_SECONDS
    assert finish_chores(indexed) > 10
    assert stored(url, "header_entries") == 0
    assert read_all(indexed, terms=[term("id", "r:4")]) == [reply(4)]


def test_an_index_gives_way_to_messages_in_a_store_that_is_nearly_full(url, open_store):
    database = with_queues(open_store(url, max_size=1 << 20))
    commit(database, inserts=[reply(n) for n in range(BACKLOG)])

    def entries_after_searching():
        for value in "xyz":
            search(database, value)
        finish_chores(database)
        return stored(url, "header_entries")

    assert entries_after_searching() == BACKLOG
    commit(database, inserts=[row(9000, B, body=bytes(database.space.room))])
    assert entries_after_searching() == entries_after_searching() == 0


def test_an_index_goes_with_its_queue(indexed, url):
    commit(indexed, dropped_queues=[A])
    finish_chores(indexed)
    assert stored(url, "header_entries") == 0


def test_an_index_goes_with_its_run(indexed, url, open_store):
    indexed.close()
    finish_chores(open_store(url))
    assert stored(url, "header_entries") == 0


@pytest.mark.parametrize("seed", range(3))
def test_searches_are_right_while_an_index_is_built_and_rows_change(database, backlog, url, seed):
    chance = random.Random(seed)
    model = {one.key: one for one in backlog}
    # Odd numbers land between older rows, as spilled messages do.
    between = chance.sample(range(3, 2 * BACKLOG, 2), BACKLOG - 1)
    last = 2 * BACKLOG

    def value():
        return chance.choice(["common", f"v{chance.randrange(30)}", f"r:{chance.randrange(last)}"])

    most_entries = 0
    for _ in range(120):
        inserts = [reply(between.pop(), value(), durability=TRANSIENT) for _ in range(3)]
        for _ in range(chance.choice([0, 2, 90])):
            last += 1
            rank = chance.choice([keys.DEFAULT_RANK, keys.RANKS[9], keys.RANKS[0]])
            inserts.append(reply(last, value(), rank=rank))
        amended = model[chance.choice(list(model))]._replace(headers=reply(0, value()).headers)
        commit(database, inserts=inserts, amendments={amended.key: (amended.headers, 0)})
        model.update((one.key, one) for one in [*inserts, amended])
        gone = chance.choice([sorted(model)[:40], chance.sample(list(model), 20)])
        delete(database, [model.pop(key) for key in gone])
        for _ in range(chance.randrange(4)):
            database.do_chore()

        values = {value() for _ in range(chance.choice([1, 1, 3, 8]))}
        expected = [r for r in sorted(model.values()) if decode_headers(r.headers)["id"] in values]
        terms = [term("id", *values), term("kind", "reply")][: chance.choice([1, 2])]
        assert read_all(database, terms=terms, limit=chance.choice([7, 200])) == expected
        most_entries = most_entries or stored(url, "header_entries")
    assert most_entries
