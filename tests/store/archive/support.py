from stompbroker.core.ports.archive import STATES, ArchiveChanges, ArchiveScan, Settled
from stompbroker.core.ports.keys import SEQUENCE_MASK
from stompbroker.core.ports.store import ANY_BODY
from tests.store.support import commit

QUEUE, TOPIC = "/queue/a", "/topic/t"
HOUR = 3_600_000


def settling(rows, address=QUEUE, state="acknowledged", at=1000, retain=HOUR):
    """The changes that move these rows to the archive."""
    number = STATES.index(state)
    settled = {
        row.key: Settled(address, number, at, row.key & SEQUENCE_MASK, row.size, row.headers)
        for row in rows
    }
    return {
        "archive": ArchiveChanges(settled=settled, kept_for={address: retain}),
        "deletes": {row.key: row.queue for row in rows},
    }


def keep(database, rows, **how):
    commit(database, inserts=rows)
    commit(database, **settling(rows, **how))


def slices(database, **conditions):
    scan = ArchiveScan(**{"order": "oldest", "max_body": ANY_BODY, **conditions})
    while True:
        page = database.scan_archive(scan)
        assert len(page.rows) <= scan.limit
        yield page
        if page.reached is None:
            return
        assert page.reached != scan.after
        scan = scan._replace(after=page.reached)


def kept(database, **conditions):
    return [row for page in slices(database, **conditions) for row in page.rows]


def numbers(database, **conditions):
    """Of the message ids that `row` makes."""
    rows = kept(database, **conditions)
    return [int(row.headers.split(b"\n")[0].rpartition(b"c")[2]) for row in rows]
