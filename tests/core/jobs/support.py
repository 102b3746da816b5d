from stompbroker.core.ports import keys, trailer

TOPIC = "/topic/t"
DURABLE = {"activemq.subscriptionName": "d"}


def once(dedup_id, **more):
    return {"stompbroker.dedup-id": dedup_id, **more}


def keyed(key, mode=None, **more):
    mode = {"stompbroker.unique-mode": mode} if mode else {}
    return {"stompbroker.unique-key": key, **mode, **more}


def because(reason):
    return {"stompbroker.reason": reason}


def failures(world, address):
    """Those of the queue's first message."""
    found = []
    world.queue(address).backlog.read(keys.START, keys.LAST, 1, lambda read, _: found.extend(read))
    world.settle()
    return trailer.failures_in(found[0].trailer)


def fail_to_commit(world, step):
    world.store.failure = "the disk is full"
    step()
    world.wait(1)
    world.store.failure = None
    world.wait(5)
