from stompbroker.core.ports import trailer
from stompbroker.core.ports.archive import ArchiveScan
from stompbroker.core.ports.store import ANY_BODY

RETAIN = "[queue:>]\nretain = 1h\n[topic:>]\nretain = 1h\n"


def archived(world, **conditions):
    """All that is kept, the first settled first."""
    scan, rows = ArchiveScan(**{"order": "oldest", "max_body": ANY_BODY, **conditions}), []
    while True:
        pages = []
        world.broker.context.archive.scan(scan, pages.append)
        world.settle()
        rows += pages[0].rows
        if pages[0].reached is None:
            return rows
        scan = scan._replace(after=pages[0].reached)


def bodies(world, **conditions):
    return [row.body.decode() for row in archived(world, **conditions)]


def events(row):
    return trailer.events_in(trailer.split(row.headers)[1], row.destination)


def trim(world, after=2):
    """Let this many seconds pass, and the store do its chores."""
    world.wait(after)
    while world.store.database.do_chore():
        pass
