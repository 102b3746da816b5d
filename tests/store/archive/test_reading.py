import pytest

from stompbroker.core.ports.archive import ArchiveChanges
from stompbroker.store.archive import reading, table
from tests.store.archive.support import TOPIC, keep, kept, numbers, slices
from tests.store.support import B, commit, row, term
from tests.store.test_plans import work_of


def test_each_condition_in_each_order(database, monkeypatch):
    for module in (reading, table):
        monkeypatch.setattr(module, "SEGMENT_BITS", 2)
    monkeypatch.setattr(reading, "SEGMENTS_AT_ONCE", 2)
    monkeypatch.setattr(reading, "SEARCH_ROWS", 7)

    def make(n):
        headers = {"correlation-id": f"c:{n % 4}", "note": f"Tür:{n}"}
        return row(n, body=b"\0\xff Order%d." % n, headers=headers)

    keep(database, [make(n) for n in range(9, -1, -1)])
    keep(database, [make(n) for n in range(10, 20)], address=TOPIC, state="published", at=2000)
    keep(database, [make(n) for n in range(20, 30)], state="purged", at=3000)
    everything = [*range(9, -1, -1), *range(10, 30)]
    for conditions, wanted in [
        ({}, lambda n: True),
        ({"destination": TOPIC}, lambda n: 10 <= n < 20),
        ({"destination": "/queue/none"}, lambda n: False),
        ({"prefixes": ("/topic/", "/queue/b")}, lambda n: 10 <= n < 20),
        ({"prefixes": ("/",)}, lambda n: True),
        ({"states": ("purged", "published")}, lambda n: n >= 10),
        ({"since": 2000}, lambda n: n >= 10),
        ({"until": 2000}, lambda n: n < 20),
        ({"last_position": 12}, lambda n: n < 12),
        ({"positions": [1, 12, 25, 2**70]}, lambda n: n in (9, 11, 24)),
        ({"message_id": "ID:2"}, lambda n: n == 2),
        ({"message_id": "ID:2", "states": ("purged",)}, lambda n: False),
        ({"correlation_id": "c:1"}, lambda n: n % 4 == 1),
        ({"correlation_id": "c"}, lambda n: False),
        ({"correlation_id": "c:1", "destination": TOPIC}, lambda n: n in (13, 17)),
        ({"terms": (term("correlation-id", "c:3"),)}, lambda n: n % 4 == 3),
        ({"terms": (term("note", *(f"Tür:{n}" for n in range(6))),)}, lambda n: n < 6),
        ({"text": "oRDER7."}, lambda n: n == 7),
        ({"text": "tür:21"}, lambda n: n == 21),
        ({"text": "%'"}, lambda n: False),
    ]:
        expected = list(filter(wanted, everything))
        for limit in (2, 100):
            assert numbers(database, limit=limit, **conditions) == expected, conditions
            assert numbers(database, order="newest", limit=limit, **conditions) == expected[::-1]
        if "destination" not in conditions and "prefixes" not in conditions:
            arrived = numbers(database, order="arrival", destination="/queue/a", **conditions)
            assert arrived == sorted(n for n in expected if not 10 <= n < 20), conditions


def test_large_and_shared_bodies_are_searched_left_out_and_loaded(database):
    shared, large = bytes(5000) + b"needle", bytes(9 << 20) + b"needle"
    rows = [row(1, body=shared), row(2, B, shared), row(3, body=large), row(4, body=b"")]
    keep(database, rows)
    assert [each.body for each in kept(database)] == [each.body for each in rows]
    found = kept(database, text="needle", max_body=100)
    assert [(each.position, each.body) for each in found] == [(1, None), (2, None), (3, None)]
    assert database.load_archived_bodies([2, 3, 4, 5]) == {2: shared, 3: large, 4: b""}
    assert database.load_archived_bodies([]) == {}


def test_a_text_stands_for_itself(database):
    texts = ["100% off!", "100 off", "a_b", "axb", "y" * 60_000, "a\0B"]
    keep(database, [row(n, body=text.encode()) for n, text in enumerate(texts)])
    for text, wanted in [("0% OFF!", 0), ("A_B", 2), ("Y" * 60_000, 4), ("a\0b", 5)]:
        assert numbers(database, text=text) == [wanted]


def test_a_slice_is_bounded_in_bytes(database):
    keep(database, [row(n, body=bytes([n]) * (1 << 20)) for n in range(20)])
    assert max(len(page.rows) for page in slices(database)) <= 3
    assert len(list(slices(database, text="absent"))) >= 3


@pytest.mark.parametrize("order", ["newest", "oldest", "arrival"])
def test_work_does_not_grow_with_the_archive(database, order):
    """PostgreSQL keeps the plan that it makes once a statement has run a few times."""

    def operations(first):
        scans = [
            {"destination": TOPIC},
            {"destination": "/queue/a", "message_id": "ID:5"},
            {"destination": "/queue/a", "positions": [3, 4]},
            {"destination": "/queue/a"},
        ]
        if order != "arrival":
            scans += [{}, {"message_id": "ID:5"}, {"correlation_id": "5"}]
        for scan in scans:
            yield scan, lambda scan=scan: next(slices(database, order=order, limit=5, **scan))
        body = bytes(5000)
        yield "keep", lambda: keep(database, [row(first + n, body=body) for n in range(2)])
        changes = ArchiveChanges(notes={2: b"\t[]"}, erased={first // 10, first // 10 + 1})
        yield "erase", lambda: commit(database, archive=changes)

    def correlated(numbers):
        return [row(n, headers={"correlation-id": str(n)}) for n in numbers]

    keep(database, correlated(range(10)))
    keep(database, correlated(range(10, 20)), address=TOPIC)
    for attempt in range(7):
        for _, operation in operations(10**5 + 10 * attempt):
            operation()
    keep(database, correlated(range(100, 12_000)))
    for name, operation in operations(110_000):
        assert work_of(database._backend, operation) < 20, name
