"""How fast the console's pages are on a busy broker, and what an open one costs."""

import json
import time
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from typing import Any
from urllib.parse import quote, urlsplit

from benchmarks.bench import DEEP_QUEUE, Bench
from benchmarks.bulk import dial, fill
from benchmarks.load import Load, in_background
from benchmarks.report import Table, at_least, at_most
from stompbroker._process import BrokerProcess

# This is the interval at which the console's script refreshes a page.
REFRESH_SECONDS = 2.0


def run(bench: Bench) -> Table:
    many = bench.scaled(1000)
    table = Table(f"The console, with {bench.deep:,} messages, {many:,} queues and consumers")
    with bench.broker(deep=True) as broker, ExitStack() as stack:
        for number in range(many):
            fill(broker.port, f"/queue/q{number}", range(20))
            stack.enter_context(dial(broker.port)).subscribe(f"/queue/q{number}", prefetch=10)
        for name, path in _pages(broker, stack).items():
            seconds = bench.median(partial(_time_page, broker, path))
            table.add(name, seconds * 1000, " ms", at_most(200))

        load = Load(bench, broker.port, "-D", seconds=2 * REFRESH_SECONDS)
        rates = bench.interleaved(
            {"closed": load.rate, "open": partial(_rate_with_overview_open, broker, load)}
        )
        work = "Throughput (`-D`) with the overview open, against closed"
        table.compare(work, rates["open"], rates["closed"], "/s", at_least(0.95))
    return table


def _pages(broker: BrokerProcess, stack: ExitStack) -> dict[str, str]:
    """The deep queue gets a selector that matches almost nothing, which is the worst for scans."""
    peer = stack.enter_context(dial(broker.port))
    peer.subscribe("/topic/news")
    peer.send(DEEP_QUEUE, "blue", color="blue")
    peer.send(DEEP_QUEUE, "last", color="green")
    peer.send(DEEP_QUEUE, "yearly", AMQ_SCHEDULED_CRON="0 0 1 1 *")
    peer.subscribe(DEEP_QUEUE, selector="color = 'blue'")
    peer.receive()
    queue = DEEP_QUEUE.replace("/queue/", "/queues/")
    search = f"{queue}/messages?selector=" + quote("color = 'green'")
    last, consumer = _first_item(broker, search), _first_item(broker, "/consumers?limit=1")
    return {
        "Overview": "/",
        "Queues": "/queues",
        "Queues, by depth": "/queues?sort=-ready",
        "The deep queue": queue,
        "Its messages": f"{queue}/messages",
        "Its delayed messages": f"{queue}/messages?state=delayed",
        "Its messages in flight": f"{queue}/messages?state=in-flight",
        "The first answer to a search that only its last message matches": search,
        "That message": f"{queue}/messages/{last['id']}?key={last['key']}",
        "Why it waits": f"{queue}/messages/{last['id']}/why?key={last['key']}",
        "Topics": "/topics",
        "A topic": "/topics/news",
        "Consumers": "/consumers",
        "A consumer": f"/consumers/{consumer['id']}",
        "Connections": "/connections",
        "A connection": f"/connections/{consumer['connection']}",
        "Schedules": "/schedules",
        "Jobs": "/jobs",
        "Send": "/send",
    }


def _get(broker: BrokerProcess, path: str) -> bytes:
    with closing(HTTPConnection(urlsplit(broker.console_url).netloc, timeout=60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"{path} answered {response.status}")
        return response.read()


def _first_item(broker: BrokerProcess, path: str) -> Any:
    """The first item of an API list. A long search may return empty pages before it."""
    after = ""
    while not (page := json.loads(_get(broker, f"/api/v1{path}{after}")))["items"]:
        if page["next"] is None:
            raise RuntimeError(f"{path} found nothing")
        after = f"&after={quote(page['next'])}"
    return page["items"][0]


def _time_page(broker: BrokerProcess, path: str) -> float:
    began = time.monotonic()
    _get(broker, path)
    return time.monotonic() - began


def _rate_with_overview_open(broker: BrokerProcess, load: Load) -> float:
    due = time.monotonic() + REFRESH_SECONDS / 2

    def refresh_when_due() -> float:
        nonlocal due
        time.sleep(0.01)
        if time.monotonic() >= due:
            _get(broker, "/")
            due += REFRESH_SECONDS
        return due

    with in_background(refresh_when_due):
        return load.rate()
