"""A store with every kind of row. `python -m tests.store.specimen FILE` writes one.

The release of format 1 wrote tests/data/store-v1.db so, and the PostgreSQL store of which
store-v1.sql is a dump. They stand for the stores that users have, and must never be written again.
The numbers are spelled out here, since the layout of keys is part of the format.
"""

import shutil
import sys
from contextlib import closing
from pathlib import Path

from stompbroker.core.ports.store import Batch, QueueRecord, Row, Scan, StoredQueue
from stompbroker.selector import Term
from stompbroker.store import Database, header_index, header_search
from tests.store.support import read_all, run_sql

DATA = Path(__file__).parents[1] / "data"
EPOCH = 1 << 36
URGENT, USUAL, DELAYED = 0, 5 << 59, 10 << 59
SENT, FAR = 1_700_000_000_000, 4_000_000_000_000
ORDERS, DEAD, DURABLE, SCHEDULE, PAUSED, DROPPED, TEMPORARY = range(EPOCH + 1, EPOCH + 8)

QUEUES = [
    StoredQueue(QueueRecord(ORDERS, "queue", "/queue/orders"), 7, 2),
    StoredQueue(QueueRecord(DEAD, "queue", "/queue/ActiveMQ.DLQ", dead_letters=True), 1, 0),
    StoredQueue(
        QueueRecord(
            DURABLE,
            "durable",
            "/durable/client%2F1/news",
            False,
            False,
            "/topic/news",
            "a = 'é'",
            True,
        ),
        1,
        0,
    ),
    StoredQueue(
        QueueRecord(SCHEDULE, "schedule", "/scheduled/topic/news", topic="/topic/news"), 0, 1
    ),
    StoredQueue(QueueRecord(PAUSED, "queue", "/queue/停止", paused=True), 0, 0),
]


def _row(number, queue, body, lines=b"", rank=USUAL, durability=1, **fields):
    named = {DEAD: b"/queue/ActiveMQ.DLQ", DURABLE: b"/topic/news", SCHEDULE: b"/topic/news"}
    destination = named.get(queue, b"/queue/orders")
    headers = (
        b"message-id:ID\\c%d\ndestination:%s\nexpires:%d\npriority:%d\ntimestamp:%d\n%s%s"
    ) % (
        number,
        destination,
        fields.get("expires", 0),
        9 if rank == URGENT else 4,
        SENT,
        lines,
        b"persistent:true\n" if durability else b"",
    )
    key = (DELAYED if "due" in fields else rank) + EPOCH + number
    return Row(key, queue, durability, SENT, 0, 0, 0, 0, len(body), headers, body)._replace(
        **fields
    )


KEPT = [
    _row(10, ORDERS, b"urgent", rank=URGENT),
    _row(11, ORDERS, b"plain"),
    _row(12, ORDERS, b""),
    _row(13, ORDERS, bytes(range(256)) * 40, "content-length:10240\na\\cb:é\\n\\\\\n".encode()),
    _row(14, ORDERS, b"expires", durability=2, expires=FAR),
    _row(15, ORDERS, b"crashed", b"redelivered:true\nJMSXDeliveryCount:3\n", crashes=2),
    _row(16, ORDERS, b"grouped", b"JMSXGroupID:g\n"),
    _row(17, ORDERS, b"retry", b"redelivered:true\nJMSXDeliveryCount:2\n", due=FAR, nacks=1),
    _row(18, ORDERS, b"scheduled", b"AMQ_SCHEDULED_DELAY:1000\n", due=FAR + 1),
    _row(19, DEAD, b"dead", b"original-destination:/queue/orders\ndlqDeliveryFailureCause:x\n"),
    _row(20, DURABLE, b"news", "a:é\n".encode()),
    _row(21, SCHEDULE, b"later news", b"AMQ_SCHEDULED_DELAY:1000\n", due=FAR + 2),
]
GARBAGE = [
    _row(22, ORDERS, b"spilled", durability=0),
    _row(23, ORDERS, b"delayed in memory", durability=0, due=FAR),
    _row(24, DROPPED, b"dropped", expires=FAR),
    _row(25, TEMPORARY, b"reply"),
]


def write(url):
    """Leaves the garbage and a header index in it, as a broker that is stopped would."""
    records = {queue.record.id: queue.record for queue in QUEUES}
    records[DROPPED] = QueueRecord(DROPPED, "queue", "/queue/dropped")
    with closing(Database.open(url)) as database:
        assert database.commit(Batch(records, KEPT + GARBAGE)) is None
        scan = Scan(ORDERS, 0, DELAYED, 9, 9)
        search = header_search.search_terms([Term("JMSXGroupID", frozenset("g"))])
        for _ in range(header_index.SEARCHES):
            database._indexes.note_search(scan, search, header_index.ROWS_IN_ALL)
        assert database.do_chore()
        assert database.commit(Batch(dropped_queues=[DROPPED], epoch=3)) is None


def restore_first_format(url):
    if url.startswith("sqlite"):
        shutil.copy(DATA / "store-v1.db", url.removeprefix("sqlite:///"))
    else:
        run_sql(url, (DATA / "store-v1.sql").read_text(encoding="utf-8"))


def check(database):
    assert database.opening.epoch == 4
    assert database.opening.queues == QUEUES
    ids = sorted({one.queue for one in KEPT + GARBAGE})
    assert [one for queue in ids for one in read_all(database, queue)] == KEPT


if __name__ == "__main__":
    write(f"sqlite:///{sys.argv[1]}")
