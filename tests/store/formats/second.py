"""A store of format 2, as a broker left it. Run as a module with a URL, this writes one.

The release of format 2 wrote tests/data/store-v2.db so, and the PostgreSQL store of which
store-v2.sql is a dump. They stand for the stores that users have, and must never be written again.
"""

import shutil
import sys
from contextlib import closing
from pathlib import Path

from stompbroker.core.ports.archive import ArchiveScan
from stompbroker.core.ports.store import ANY_BODY
from tests.core.harness import World
from tests.core.support import DLQ, consumer, contents, take_one
from tests.store.specimen import DATA
from tests.store.support import run_sql

SETTINGS = """
[queue]
retry_delays = 2m
[queue:kept]
retain = 30d
[topic:news]
retain = 30d
[store]
url = {}
"""
LARGE = "shared é " * 500
DURABLE = {"activemq.subscriptionName": "news", "selector": "a = 'é'"}
PATTERN = "/queue/Consumer.A.VirtualTopic.x.>"
ONCE, KEY = "stompbroker.dedup-id", "stompbroker.unique-key"


def open_world(url):
    return closing(World(Path(), SETTINGS.format(url)))


def write(world):
    """Ends as a crash would, with a message in flight that was replaced."""
    client = world.connect({"client-id": "client/1"})
    client.unsubscribe(client.subscribe("/topic/news", DURABLE))
    client.unsubscribe(client.subscribe(PATTERN))
    client.send("/topic/news", LARGE, a="é")
    client.send("/topic/news", "unselected")
    client.send("/topic/news", "later", a="é", AMQ_SCHEDULED_DELAY=60_000)
    client.send("/queue/one,/queue/two", LARGE)
    client.send("/queue/once", "first", {ONCE: "id-1"})
    client.send("/queue/停止", "paused")
    world.queue("/queue/停止").set_paused(True)
    world.queue("/queue/once").set_max_prefetch(3)
    for text in ("done", "retried", "dead"):
        client.send("/queue/kept", text, {"correlation-id": text})
    worker = consumer(world, "/queue/kept")
    done, retried, dead = worker.take()
    worker.ack(done)
    worker.nack(retried, **{"stompbroker.reason": "busy"})
    worker.nack(dead, requeue="false")
    client.send("/queue/unique", "in flight", {KEY: "k"})
    consumer(world, "/queue/unique", prefetch=1)
    client.send("/queue/unique", "replacement", {KEY: "k"})
    client.send("/queue/unique", "other", {KEY: "l"})
    world.wait(0.1)


def restore(url):
    if url.startswith("sqlite"):
        shutil.copy(DATA / "store-v2.db", url.removeprefix("sqlite:///"))
    else:
        run_sql(url, (DATA / "store-v2.sql").read_text(encoding="utf-8"))


def check(world):
    """Takes all that is there, so it can be done only once."""
    archived = world.store.database.scan_archive(ArchiveScan("oldest", max_body=ANY_BODY)).rows
    assert [(row.destination, row.state, row.body.decode()) for row in archived] == [
        ("/topic/news", "published", LARGE),
        ("/topic/news", "published", "unselected"),
        ("/queue/kept", "acknowledged", "done"),
    ]
    assert consumer(world, "/topic/news", {"replay-from": 0}).texts() == [LARGE, "unselected"]
    assert contents(world, "/queue/one") == contents(world, "/queue/two") == [LARGE]
    assert take_one(consumer(world, DLQ), "dead").headers["original-destination"] == "/queue/kept"
    assert (world.queue("/queue/停止").paused, world.queue("/queue/停止").depth) == (True, 1)
    assert world.queue("/queue/once").max_prefetch == 3

    client = world.connect({"client-id": "client/1"})
    client.send("/queue/once", "again", {ONCE: "id-1"})
    assert contents(world, "/queue/once") == ["first"]
    client.send("/queue/unique", "newer", {KEY: "l"})
    assert contents(world, "/queue/unique") == ["replacement", "newer"]
    client.send("/topic/VirtualTopic.x.y", "while away")
    assert contents(world, PATTERN) == ["while away"]

    worker = consumer(world, "/queue/kept")
    client.subscribe("/topic/news", DURABLE)
    assert (client.texts(), worker.texts()) == ([LARGE], [])
    world.wait(121)
    assert client.texts() == ["later"]
    assert take_one(worker, "retried").headers["stompbroker.failure-reason"] == "busy"


if __name__ == "__main__":
    with open_world(sys.argv[1]) as opened:
        write(opened)
