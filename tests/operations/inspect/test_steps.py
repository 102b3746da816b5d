"""No view runs long without giving way, and each survives what happens meanwhile."""

import sys
from itertools import count

import pytest

from stompbroker.core.ports import keys
from stompbroker.operations.inspect import why_waiting
from stompbroker.operations.statistics.scans import SelectorScan
from tests.operations.support import QUEUE

MANY = 3000
# Steps are measured in lines of Python, which a busy machine does not change. A walk over MANY
# entries in one step takes at least a line for each.
LONGEST_STEP = MANY - 1


def longest_step(world, view):
    agenda = world.broker.agenda
    lines = longest = 0

    def trace(frame, event, argument):
        nonlocal lines, longest
        if frame.f_code is type(agenda).out_of_time.__code__:
            lines = 0
        # The store compiles a statement at its first use, and on a thread of its own.
        lines += "sqlalchemy" not in frame.f_code.co_filename
        longest = max(longest, lines)
        return trace if "stompbroker" in frame.f_code.co_filename else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        view()
    finally:
        sys.settrace(before)
    return longest


def subscribe_many(world, destination, **headers):
    client = world.connect()
    for n in range(MANY):
        frame = {"id": n, "ack": "client", "destination": destination, **headers}
        client.request("SUBSCRIBE", {name: str(each).format(n) for name, each in frame.items()})()
    world.turn()
    return client


def assert_short(world, views):
    lengths = {name: longest_step(world, view) for name, view in views.items()}
    assert {name: length for name, length in lengths.items() if length > LONGEST_STEP} == {}


def test_many_queues_and_wildcard_workers(world):
    client = subscribe_many(world, "/queue/a.{}")
    worker, *_ = [world.consumer("/queue/a.>") for _ in range(5)]
    operations = world.operations
    assert_short(
        world,
        {
            "overview": operations.overview,
            "census": operations.census,
            "by name": operations.queues,
            "by depth": lambda: operations.queues(sort="-ready", limit=1000),
            "search": lambda: operations.queues(search="/queue/a.*"),
            "consumers": lambda: operations.consumers(sort="-rate"),
            "worker": lambda: operations.consumer(worker.id),
            "connections": lambda: operations.connections(sort="-buffered"),
            "connection": lambda: operations.connection(client.connection.id),
        },
    )


def test_many_selectors_on_a_topic_and_many_connections(world):
    subscribe_many(world, "/topic/t", selector="n = {}")
    for _ in range(MANY):
        world.connect()
    operations = world.operations
    assert_short(
        world,
        {
            "topic": lambda: operations.topic("t"),
            "subscribers": lambda: operations.consumers(topic="t"),
            "connections": operations.connections,
            "overview": operations.overview,
        },
    )


def test_many_verdicts_and_many_held_messages(world):
    subscribe_many(world, QUEUE, selector="n = -1 - {}")
    world.fill(MANY, "/queue/held")
    holder = world.consumer("/queue/held", prefetch=MANY)
    last = world.operations.held(holder.id, limit=1000).items[-1]
    world.fill(1)
    (message,), operations = world.messages(), world.operations
    assert_short(
        world,
        {
            "why": lambda: operations.why("q", message.id, message.key),
            "consumers": lambda: operations.consumers(queue="q"),
            "held": lambda: operations.held(holder.id),
            "why held": lambda: operations.why("held", last.id, last.key),
        },
    )
    assert len(operations.why("q", message.id).consumers) == MANY


def test_a_selector_scan_has_a_step_for_each_selector_that_it_indexes_or_tries(world):
    world.fill(2)
    for n in range(50):
        world.consumer(selector=f"n + {n} < 0")
    queue, read = world.queue(QUEUE), []
    queue.backlog.read(keys.START, keys.END, 10, lambda messages, _: read.extend(messages))
    world.turn()
    scan = SelectorScan(queue, 0)
    assert len(list(scan.prepare())) >= 50
    assert len(list(scan.take(read, keys.END))) >= 2 * 50
    assert (scan.finished, scan.unmatched) == (True, 2)


def test_a_costly_selector_gets_a_verdict_but_no_search_for_a_near_miss(world, monkeypatch):
    monkeypatch.setattr(why_waiting, "closest", pytest.fail)
    world.fill(1, text="a" * 8000)
    world.consumer(selector=" AND ".join(f"text LIKE '%a_{n}%'" for n in range(100)))
    (verdict,) = world.operations.why("q", world.messages()[0].id).consumers
    assert len(verdict.failures) == 100


@pytest.mark.parametrize("view", ["queues", "consumers", "connections", "census", "queue", "why"])
def test_clients_may_come_and_go_at_every_step(world, monkeypatch, view):
    world.fill(3)
    message = world.messages()[0]
    clients = [
        world.consumer(f"{QUEUE},/queue/a.{n},/queue/a.>", selector=f"n = -{n + 1}")
        for n in range(80)
    ]
    agenda, numbers = world.broker.agenda, count()

    def churn():
        if clients and sys._getframe(1).f_code.co_name == "run":
            clients.pop().connection.input_ended("orderly")
            world.broker.directory.delete(world.broker.directory.queue(f"a.{next(numbers)}"))
            world.connect()
        return True

    monkeypatch.setattr(agenda, "out_of_time", churn)
    arguments = {"queue": ["q"], "why": ["q", message.id]}.get(view, [])
    assert getattr(world.operations, view)(*arguments) is not None
    assert len(clients) < 79
