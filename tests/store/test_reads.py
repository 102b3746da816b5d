import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import TRANSIENT, Scan, Sweep
from stompbroker.store.reader import PAGE_BYTES
from stompbroker.store.sqlite import packed_results
from stompbroker.wire import decode_headers
from tests.store.support import (
    ANY_BODY,
    A,
    B,
    commit,
    delete,
    key,
    pages,
    read_all,
    row,
    term,
    with_queues,
)

on_one_store = settings(
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
AWKWARD_BODIES = [b"", b"\0", b"\0a\0", b";", b"1s2s;[", b"\xff\xfe\xc3", bytes(range(256)), b"12"]


def test_a_scan_gives_one_queues_rows_in_its_range_by_priority_then_arrival(database):
    urgent, late = row(9, rank=keys.RANKS[9]), row(3, due=5)
    commit(database, inserts=[row(1), row(2, B), late, row(4), row(5), urgent])
    assert database.scan(Scan(A, 0, keys.END, 9, 9)) == ([urgent, row(1), row(4), row(5)], keys.END)
    assert database.scan(Scan(A, key(1), key(4), 9, 9)) == ([row(4)], key(4))
    assert database.scan(Scan(A, 0, keys.END, 2, 9)) == ([urgent, row(1)], key(1))
    assert database.scan(Scan(A, key(5), keys.END, 2, 9)) == ([], keys.END)
    assert database.scan(Scan(A, keys.END, keys.LAST, 2, 9)) == ([late], keys.LAST)


@on_one_store
@given(bodies=st.lists(st.sampled_from(AWKWARD_BODIES) | st.binary(), max_size=8), head=st.binary())
def test_any_bytes_come_back_as_they_went_in(database, bodies, head):
    rows = [row(n, body=body)._replace(headers=head + body) for n, body in enumerate(bodies)]
    commit(database, inserts=rows)
    found, loaded = read_all(database), database.load_bodies([r.key for r in rows])
    delete(database, rows)
    assert found == rows
    assert loaded == {r.key: r.body for r in rows}


def test_a_sqlite_that_cannot_fold_binary_data_is_read_row_by_row(
    sqlite_url, open_store, monkeypatch
):
    monkeypatch.setattr(packed_results, "IS_BINARY_SAFE", "SELECT 0")
    monkeypatch.delattr(packed_results, "pack_rows")
    database = with_queues(open_store(sqlite_url))
    rows = [row(n, body=body) for n, body in enumerate(AWKWARD_BODIES)]
    commit(database, inserts=rows)
    assert read_all(database) == rows


def test_large_bodies_are_left_out_and_loaded_on_request(database):
    bodies = [b"", b"1234", b"12345", bytes(3 << 20)]
    commit(database, inserts=[row(n, body=body) for n, body in enumerate(bodies)])
    [page] = pages(database, max_body=4)
    assert [(r.size, r.body) for r in page.rows] == [
        (0, b""),
        (4, b"1234"),
        (5, None),
        (3 << 20, None),
    ]
    assert database.load_bodies([key(3), key(7), key(2)]) == {key(2): bodies[2], key(3): bodies[3]}


def test_more_bodies_than_a_page_holds_are_all_loaded(database):
    rows = [row(n, body=bytes([n % 256]) * 10_000) for n in range(500)]
    commit(database, inserts=rows)
    assert database.load_bodies([r.key for r in rows]) == {r.key: r.body for r in rows}


@pytest.mark.parametrize("terms", [(), [term("a", "1")]])
def test_a_page_stops_at_the_row_that_passes_its_bytes(database, terms):
    sizes = [PAGE_BYTES * 2, *[PAGE_BYTES // 3] * 4]
    rows = [row(n, body=bytes(size), headers={"a": "1"}) for n, size in enumerate(sizes)]
    commit(database, inserts=rows)
    assert [page.rows for page in pages(database, terms=terms)] == [rows[:1], rows[1:4], rows[4:]]


texts = st.text("a:\n\\\0'%é", max_size=2) | st.just("x" * 120)
names = st.sampled_from(["a", "ba", "a:\n", "message-id"])


@on_one_store
@given(
    messages=st.lists(st.dictionaries(names, texts), max_size=12),
    wanted=st.lists(st.tuples(names, st.lists(texts, min_size=1, max_size=9)), max_size=3),
)
def test_a_search_never_skips_a_match(database, messages, wanted):
    rows = [row(n, headers=headers) for n, headers in enumerate(messages)]
    commit(database, inserts=rows)
    found = read_all(database, terms=[term(name, *values) for name, values in wanted], limit=3)
    delete(database, rows)
    for one in rows:
        headers = decode_headers(one.headers)
        assert one in found or not all(headers.get(name) in values for name, values in wanted)


@pytest.mark.parametrize("count", [1, 3, 20, 256])
def test_a_search_skips_other_values_other_headers_and_bodies(database, count):
    near = [{"id": "10"}, {"id": "01"}, {"xid": "1"}, {"x": "\nid:1\n"}, {}]
    rows = [row(n, body=b"\nid:1\n", headers=h) for n, h in enumerate([*near, {"id": "1"}])]
    commit(database, inserts=rows)
    others = [f"v{n}" for n in range(count - 1)]
    assert read_all(database, terms=[term("id", "1", *others)]) == rows[-1:]
    assert read_all(database, terms=[term("message-id", "ID:2", *others)]) == [rows[2]]


def test_a_term_that_cannot_be_searched_for_does_no_harm(database):
    commit(database, inserts=[row(1, headers={"a": "1"})])
    assert len(read_all(database, terms=[term("a", *map(str, range(1000)))])) == 1
    assert len(read_all(database, terms=[term("a", "1", "\ud800")])) == 1


def test_a_search_through_a_backlog_goes_in_stretches_that_shorten_for_heavy_rows(database):
    light = [row(n) for n in range(30_000)]
    heavy = [row(40_000 + n, B, headers={"pad": "x" * 50_000}) for n in range(400)]
    last = row(50_000, headers={"a": "1"})
    commit(database, inserts=[*light, *heavy, last])
    assert [page.rows for page in pages(database, A, [term("a", "1")])] == [[], [last]]
    assert len(list(pages(database, B, [term("a", "1")]))) == 3


@pytest.mark.parametrize("column", ["due", "expires"])
def test_a_sweep_goes_by_time_then_key_and_names_the_next_time(database, column):
    times = {1: 30, 2: 10, 3: 30, 4: 20, 5: 99}
    rows = {n: row(n, A if n % 2 else B, **{column: time}) for n, time in times.items()}
    commit(database, inserts=[*rows.values(), row(6)])

    def sweep(now, after=(0, 0), limit=9):
        return database.sweep(Sweep(column, now, after, limit, ANY_BODY))

    assert sweep(9) == ([], 10)
    assert sweep(30) == ([rows[2], rows[4], rows[1], rows[3]], 99)
    assert sweep(30, limit=3) == ([rows[2], rows[4], rows[1]], 30)
    assert sweep(99, after=(30, rows[1].key)) == ([rows[3], rows[5]], 0)
    assert sweep(200, after=(99, rows[5].key)) == ([], 0)


def test_a_sweep_is_bounded_in_bytes(database):
    rows = [row(n, body=bytes(PAGE_BYTES), expires=10 - n) for n in range(2)]
    commit(database, inserts=rows)
    assert database.sweep(Sweep("expires", 50, (0, 0), 9, ANY_BODY)) == (rows[1:], 10)
    assert [r.body for r in database.sweep(Sweep("expires", 50, (0, 0), 9, 9)).rows] == [None] * 2


def test_a_sweep_finds_a_row_behind_much_garbage(database, url, open_store):
    dropped = [row(n, expires=5) for n in range(2500)]
    stale = [row(3000 + n, B, expires=6, durability=TRANSIENT) for n in range(1500)]
    live = row(9000, B, expires=7)
    commit(database, inserts=[*dropped, *stale, live], dropped_queues=[A])
    database.close()
    database = open_store(url)
    assert database.sweep(Sweep("expires", 4, (0, 0), 9, 9)).rows == []
    assert database.try_sweep(Sweep("expires", 50, (0, 0), 9, 9)) is None
    assert database.sweep(Sweep("expires", 50, (0, 0), 9, 9)) == ([live], 0)
