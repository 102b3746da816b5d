from stompbroker.operations.archive.snapshots import ArchiveSelection, Filter


def search(world, limit=1000, patience=60, after=None, **wanted):
    return world.operations.search(Filter(**wanted), after=after, limit=limit, patience=patience)


def pages(world, limit, patience=60, **wanted):
    after = None
    while True:
        page = search(world, limit, patience, after, **wanted)
        yield page
        if (after := page.next) is None:
            return


def numbers(world, **wanted):
    page = search(world, **wanted)
    assert page.complete and page.next is None
    return [int(copy.headers["n"]) for copy in page.items]


def settle(world, destination="/queue/q", **headers):
    """Consume all that waits, and return it."""
    consumer, seen = world.consumer(destination, **headers), []
    while taken := consumer.take():
        seen += taken
        for got in taken:
            consumer.ack(got)
    consumer.close()
    return seen


def chosen(queue="q", *, ids=None, keys=None, **wanted):
    everything = ids is None and keys is None and not wanted
    return ArchiveSelection(Filter(queue=queue, **wanted), everything, ids, keys)


def change(world, action, selection=None, to=None):
    job = world.operations.change_archived(action, selection or chosen(), "alice", to)
    return world.operations.job(job.id, wait=None)
