"""What the archive costs, and how fast it answers, once it holds a million messages."""

import json
import sqlite3
import time
from contextlib import closing
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

from benchmarks.bench import STORE_FILE, Bench, megabytes
from benchmarks.bulk import dial
from benchmarks.load import Load, stompload
from benchmarks.neighbours.bystander import Bystander
from benchmarks.report import Table, at_least, at_most
from stompbroker._process import BrokerProcess

SETTINGS = "[queue:kept.>]\nretain = 24h\n[topic:kept.>]\nretain = 24h\n[store]\narchive_size = %d"
PLENTY = 1 << 40
QUEUE, TOPIC = "/queue/kept.orders", "/topic/kept.prices"
# Every message has a random correlation id, which is the worst for its index.
PIPELINED = "-D -c"
FILLING = "-D -c -C0 -w2000"
RARE_WORD = "quetzal"


def run(bench: Bench) -> Table:
    table = Table(f"The archive, with {bench.deep:,} messages")
    with bench.broker(SETTINGS % PLENTY) as broker:
        with dial(broker.port) as peer:
            peer.subscribe(QUEUE)
            peer.send(QUEUE, f"a {RARE_WORD} for order 4711", {"correlation-id": "4711"})
            peer.ack(message := peer.receive())
            oldest = message.headers["message-id"]
            peer.disconnect()
        stompload(broker.port, "/queue/warm", bench.shallow, FILLING)
        stompload(broker.port, "/queue/warm", bench.shallow, "-P0")
        _search(broker, text=RARE_WORD)
        empty = megabytes(broker)

        rest = bench.deep - 2 * bench.shallow
        stompload(broker.port, "/topic/kept.filler", rest, FILLING, timeout=600)
        stompload(broker.port, TOPIC, bench.shallow, FILLING)
        sending = stompload(broker.port, QUEUE, bench.shallow, FILLING)["per_second"]
        draining = _drain_a_backlog(bench, broker)
        stompload(broker.port, QUEUE, bench.shallow, "-P0")
        if _archived(broker)[0] != bench.deep + 1:
            raise RuntimeError(f"the archive holds {_archived(broker)[0]} messages")

        _time_searches(bench, broker, table, oldest)
        caught_up = bench.median(
            lambda: stompload(broker.port, TOPIC, bench.shallow, "-P0 -R -f1000")["per_second"]
        )
        work = f"Catching up on {bench.shallow:,}, against draining a backlog"
        table.compare(work, caught_up, draining, "/s", at_least(0.5))
        work = f"Replaying {bench.shallow:,}, against sending them (one run)"
        table.compare(work, _replay(broker, bench.shallow + 1), sending, "/s", at_least(0.5))
        work = "Resident memory after all that, above that with an empty archive (one run)"
        table.add(work, megabytes(broker) - empty, " MB", at_most(20))
        _compare_throughput(bench, broker, table)
    return table


def _drain_a_backlog(bench: Bench, broker: BrokerProcess) -> float:
    stompload(broker.port, "/queue/backlog", bench.shallow, FILLING)
    return stompload(broker.port, "/queue/backlog", bench.shallow, "-P0 -f1000")["per_second"]


def _time_searches(bench: Bench, broker: BrokerProcess, table: Table, oldest: str) -> None:
    for work, ask in {
        "A search by message id": partial(_search, broker, selector=f"JMSMessageID = '{oldest}'"),
        "A search by correlation id": partial(_search, broker, selector="JMSCorrelationID='4711'"),
        "A timeline": partial(_timeline, broker, oldest),
    }.items():
        table.add(work, 1000 * bench.median(ask), " ms", at_most(100))
    bystander = Bystander(broker.port, broker.pid, persistent=True)
    try:
        bystander.wait(5)
        bystander.reset()
        seconds = _search(broker, text=RARE_WORD)
        stall = bystander.stall
    finally:
        bystander.stop()
    table.add("A search for a word that only the oldest has (one run)", seconds, " s", at_most(10))
    table.add("The longest stall of a bystander meanwhile", 1000 * stall, " ms", at_most(100))


def _compare_throughput(bench: Bench, broker: BrokerProcess, table: Table) -> None:
    def rates() -> dict[str, float]:
        plain = Load(bench, broker.port, PIPELINED)
        kept = Load(bench, broker.port, PIPELINED, prefix="kept.")
        return bench.interleaved({"without": plain.rate, "with": kept.rate})

    growing = rates()
    work = f"Throughput (`{PIPELINED}`) with `retain`, against without"
    table.compare(work, growing["with"], growing["without"], "/s", at_least(0.6))

    # From here on the archive is full, so each message that comes pushes out an old one.
    broker.stop()
    size = _archived(broker)[1]
    broker.config_file.write_text(SETTINGS % size)
    broker.start()
    full = rates()
    if not size * 0.9 < _archived(broker)[1] < size * 1.15:
        raise RuntimeError("the archive was not kept at its size")
    work = "The same while the archive is trimmed"
    table.compare(work, full["with"], full["without"], "/s", at_least(0.6))


def _archived(broker: BrokerProcess) -> tuple[int, int]:
    """How many messages, and their bytes."""
    with closing(sqlite3.connect(f"file:{broker.folder / STORE_FILE}?mode=ro", uri=True)) as store:
        query = "SELECT (SELECT count(*) FROM archive), bytes FROM archive_state"
        count, size = store.execute(query).fetchone()
        return count, size


def _ask(broker: BrokerProcess, path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    url = f"{broker.console_url.rstrip('/')}/api/v1{path}"
    with urlopen(Request(url, data, {"Content-Type": "application/json"}), timeout=60) as answer:
        return json.load(answer)


def _search(broker: BrokerProcess, **wanted: str) -> float:
    """The seconds until a search is complete. It must find one message."""
    began, found, after = time.monotonic(), 0, dict[str, str]()
    while True:
        page = _ask(broker, f"/search?{urlencode(wanted | after)}")
        found += len(page["items"])
        if page["next"] is None:
            break
        after = {"after": page["next"]}
    if found != 1:
        raise RuntimeError(f"the search for {wanted} found {found} messages")
    return time.monotonic() - began


def _timeline(broker: BrokerProcess, message_id: str) -> float:
    began = time.monotonic()
    events = [
        each["event"] for each in _ask(broker, f"/messages/{quote(message_id)}/timeline")["items"]
    ]
    if events != ["sent", "delivered", "acknowledged"]:
        raise RuntimeError(f"the timeline is {events}")
    return time.monotonic() - began


def _replay(broker: BrokerProcess, count: int) -> float:
    """Messages a second, into a queue that has `retain` as the source has."""
    began = time.monotonic()
    name = QUEUE.removeprefix("/queue/")
    job = _ask(broker, f"/queues/{name}/replay", {"all": True, "to": "kept.again"})
    while job["ended_at"] is None:
        time.sleep(0.05)
        job = _ask(broker, f"/jobs/{job['id']}")
    seconds = time.monotonic() - began
    if (ready := _ask(broker, "/queues/kept.again")["ready"]) != count:
        raise RuntimeError(f"{ready} of {count} messages were replayed: {job}")
    return count / seconds
