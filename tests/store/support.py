import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from hashlib import blake2b
from pathlib import Path

import pytest

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import (
    ANY_BODY,
    ID_SIZE,
    PERSISTENT,
    UNCOUNTED,
    Batch,
    QueueRecord,
    Row,
    Scan,
)
from stompbroker.selector import Term
from stompbroker.store import Database, StoreError
from stompbroker.wire import encode_headers
from tests import postgres

ON_A_SMALL_DISK = 'mount -t tmpfs -o size=16m small "$0" && exec "$@"'
A, B = keys.first_sequence(1) + 1, keys.first_sequence(1) + 2


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def key(number, rank=keys.DEFAULT_RANK, epoch=1):
    return rank + keys.first_sequence(epoch) + number


def row(number, queue=A, body=b"body", headers=None, rank=keys.DEFAULT_RANK, epoch=1, **fields):
    block = encode_headers({"message-id": f"ID:{number}", **(headers or {})}, "1.2")
    place = key(number, keys.DELAYED if fields.get("due") else rank, epoch)
    return Row(place, queue, PERSISTENT, 1, 0, 0, 0, 0, len(body), block, body)._replace(**fields)


def marked(number, trailer, queue=A, **fields):
    plain = row(number, queue, **fields)
    return plain._replace(headers=plain.headers + trailer)


def digest(number):
    return blake2b(b"%d" % number, digest_size=ID_SIZE).digest()


def term(header, *values):
    return Term(header, frozenset(values))


def with_queues(database):
    records = {A: QueueRecord(A, "queue", "/queue/a"), B: QueueRecord(B, "queue", "/queue/b")}
    commit(database, queues=records)
    return database


def commit(database, **changes):
    assert database.commit(Batch(**changes)) is None


def delete(database, rows):
    commit(database, deletes={r.key: r.queue if r.durability else UNCOUNTED for r in rows})


def pages(database, queue=A, terms=(), limit=200, max_body=ANY_BODY):
    after = keys.START
    while after < keys.LAST:
        page = database.scan(Scan(queue, after, keys.LAST, limit, max_body, tuple(terms)))
        assert after < page.reached
        assert len(page.rows) <= limit
        assert all(after < row.key <= page.reached for row in page.rows)
        after = page.reached
        yield page


def read_all(database, queue=A, terms=(), **limits):
    return [row for page in pages(database, queue, terms, **limits) for row in page.rows]


def finish_chores(database):
    slices = 0
    while database.do_chore():
        slices += 1
        assert slices < 5000
    return slices


def counts(database):
    return {queue.record.id: (queue.depth, queue.delayed) for queue in database.opening.queues}


def refusal(url, kind=StoreError):
    with pytest.raises(StoreError) as raised:
        Database.open(url)
    assert type(raised.value) is kind
    assert "\n" not in str(raised.value)
    return str(raised.value)


def run_sql(url, sql):
    """As another program would."""
    if url.startswith("postgresql"):
        return postgres.run_sql(url, sql)
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)) as other:
        return other.execute(sql).fetchall()


def stored(url, table="messages"):
    return run_sql(url, f"SELECT count(*) FROM {table}")[0][0]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def run(*command):
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120)


def on_a_small_disk(folder):
    wrapper = ("unshare", "--map-root-user", "--mount", "sh", "-c", ON_A_SMALL_DISK, folder)
    if not shutil.which("unshare") or run(*wrapper, "true").returncode:
        pytest.skip("this user may not mount a private file system")
    return wrapper
