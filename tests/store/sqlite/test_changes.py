"""A tiny commit on the broker's thread is written row by row, and must come out the same."""

from random import Random

import pytest

from stompbroker.core.ports.store import TRANSIENT, UNCOUNTED, Batch
from stompbroker.store import StoreError
from tests.store.support import A, B, commit, row, run_sql, with_queues

SHARED = bytes(5000)


def contents(url):
    return [run_sql(url, f"SELECT * FROM {table} ORDER BY 1") for table in ("messages", "queues")]


def random_row(random, number):
    fields = random.choice([{}, {"due": 5}, {"expires": 9}, {"durability": TRANSIENT}])
    return row(number, random.choice([A, B]), random.choice([b"", b"\0x", SHARED]), **fields)


def test_it_stores_what_the_single_statement_does(tmp_path, open_store):
    urls = [f"sqlite:///{tmp_path / name}" for name in ("lent.db", "own.db")]
    lent, own = (with_queues(open_store(url)) for url in urls)
    lent.set_lent(True)
    random, present = Random(1), []
    for first in range(0, 900, 3):
        inserts = [random_row(random, first + n) for n in range(random.randrange(4))]
        present += inserts
        random.shuffle(present)
        leaving = [present.pop() for _ in range(min(random.randrange(3), len(present)))]
        deletes = {each.key: each.queue if each.durability else UNCOUNTED for each in leaving}
        for database in (lent, own):
            commit(database, inserts=list(inserts), deletes=dict(deletes))
        assert contents(urls[0]) == contents(urls[1])
    assert len(contents(urls[0])[0]) > 50


def test_it_leaves_nothing_behind_if_one_row_fails(sqlite_url, open_store):
    database = with_queues(open_store(sqlite_url))
    database.set_lent(True)
    commit(database, inserts=[row(1)])
    before = contents(sqlite_url)
    with pytest.raises(StoreError):
        database.commit(Batch(inserts=[row(2), row(1)]))
    assert contents(sqlite_url) == before
