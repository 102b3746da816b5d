"""An operator's search of the live rows of all queues."""

import pytest

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import ANY_BODY, Batch, LiveScan
from stompbroker.store import live_search
from tests.store.support import A, B, row, term

FIRST = keys.first_sequence(1)


def found(database, limit=100, **conditions):
    """The numbers of the rows in each page."""
    scan, pages = LiveScan(0, keys.SEQUENCE_MASK, limit, ANY_BODY, **conditions), []
    while scan.before:
        rows, reached = database.search(scan)
        sequences = sorted((each.key & keys.SEQUENCE_MASK for each in rows), reverse=True)
        assert all(reached <= each < scan.before for each in sequences)
        pages.append([each - FIRST for each in sequences])
        scan = scan._replace(before=reached)
    return pages


@pytest.fixture
def filled(database):
    shared = b"\0\xff" * 2000 + b"Shared"
    rows = [
        row(
            n,
            (A, B)[n % 2],
            shared if n in (3, 4) else b"body %d." % n,
            {"odd": str(n % 2), "link": f"x:{n}."},
            keys.RANKS[n % 3],
            due=int(n % 10 == 0),
            enqueued=n,
        )
        for n in range(1, 31)
    ]
    assert database.commit(Batch(inserts=rows)) is None
    return database


@pytest.mark.parametrize("most", [2, 4000])
@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, range(30, 0, -1)),
        ({"limit": 4}, range(30, 0, -1)),
        ({"queue": A}, range(30, 0, -2)),
        ({"terms": (term("odd", "1"),), "limit": 3}, range(29, 0, -2)),
        ({"text": "BODY 7."}, [7]),
        ({"text": "x:12."}, [12]),
        ({"text": "shared"}, [4, 3]),
        ({"delayed": True}, [30, 20, 10]),
        ({"delayed": False, "enqueued": (9, 11)}, [11, 9]),
    ],
)
def test_rows_come_from_the_newest_down(filled, monkeypatch, most, conditions, expected):
    monkeypatch.setattr(live_search, "SEARCH_ROWS", most)
    assert [n for page in found(filled, **conditions) for n in page] == list(expected)


def test_a_read_is_bounded_by_the_bytes_that_it_searches(database):
    rows = [row(n, body=b"%d" % n * (3 << 20)) for n in range(1, 7)]
    assert database.commit(Batch(inserts=rows)) is None
    pages = found(database, text="absent")
    assert len(pages) >= 3 and not any(pages)


def test_a_dropped_queue_shows_nothing(filled):
    assert filled.commit(Batch(dropped_queues=[B])) is None
    assert [n for page in found(filled) for n in page] == list(range(30, 0, -2))
