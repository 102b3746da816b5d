"""Random bindings, keys and subscriptions give the same deliveries on RabbitMQ and here.

DIFFERENTIAL_SEEDS sets how many seeds are run.
"""

import os
import random
import uuid
from contextlib import ExitStack
from urllib.parse import unquote

import pytest

from tests.compat.rabbitmq.support import KEPT, RabbitClient

SOURCES = [
    f"/exchange/{name}/"
    for name in ("amq.topic", "amq.direct", "amq.fanout", "events", "events", "shop.eu", "jobs")
]
# The rare ones have a meaning in another dialect, or are a wildcard only when they stand alone.
WORDS = ["a", "b", "c"] * 8 + ["", "A", ">", "*", "#", "a*", "a,b", "é", "a%2Fb", "a:b"]
QUEUES = 3


def draw_destination(draw, sources, wildcards):
    words = draw.choices(WORDS + wildcards, k=draw.choice([1, 2, 2, 3, 3, 4]))
    return draw.choice(sources) + (".".join(words) or "a")


def draw_script(seed):
    """Steps of a kind, a destination and a detail."""
    draw = random.Random(seed)
    sources, wildcards = ["/topic/", *draw.sample(SOURCES, 2)], ["*", "#"] * 10
    yield "listen", "/topic/#", "auto"  # so that every seed has deliveries to compare
    for _ in range(120):
        kind = draw.choices(["send", "listen", "durable", "bind", "delete"], [70, 8, 3, 10, 2])[0]
        destination = draw_destination(draw, sources, [] if kind == "send" else wildcards)
        ack = draw.choice(["auto", "client", "client-individual"])
        yield kind, destination, ack if kind == "listen" else draw.randrange(QUEUES)


def play(port, script):
    """What each subscription and each named queue gets, in order."""
    prefix, readers, bound = uuid.uuid4().hex, {}, set()
    with ExitStack() as stack:

        def join():
            return stack.enter_context(RabbitClient.dial(port)).connect()

        client, durables = join(), {}
        for number, (kind, destination, detail) in enumerate(script):
            named = KEPT | {"x-queue-name": f"{prefix}.{detail}"}
            if kind == "send":
                client.send(destination, str(number))
            elif kind == "listen":
                readers[f"{number} {destination}"] = reader = join(), destination
                reader[0].subscribe(destination, ack=detail)
            elif kind == "durable":
                durables[number] = destination
                client.declare(destination, KEPT | {"id": f"{prefix}{number}"})
            elif kind == "bind":
                bound.add(detail)
                with join() as binder:
                    binder.declare(destination, named)
                    binder.disconnect()
            else:
                (bound.discard if destination.startswith("/topic/") else bound.add)(detail)
                with join() as deleter:
                    deleter.unsubscribe(deleter.subscribe(destination, named), named)
        for number, destination in durables.items():
            readers[f"{number} {destination}"] = reader = join(), destination
            reader[0].subscribe(destination, KEPT, id=f"{prefix}{number}")
        for number in sorted(bound):
            readers[f"queue {number}"] = reader = join(), f"/amq/queue/{prefix}.{number}"
            reader[0].subscribe(reader[1])
        # As a key, a pattern matches itself. So each reader can be sent a last message.
        for label, (_, destination) in readers.items():
            client.send(destination, label)
        return {label: until(label, reader, prefix) for label, (reader, _) in readers.items()}


def until(last, reader, prefix):
    found = []
    while not found or found[-1][0] != last:
        message = reader.receive()
        found.append((message.text, unquote(message.headers["destination"]).replace(prefix, "")))
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("DIFFERENTIAL_SEEDS", "6"))))
def test_both_brokers_deliver_the_same(ours, theirs, seed):
    script = list(draw_script(seed))
    expected = play(theirs.port, script)
    assert sum(text.isdigit() for each in expected.values() for text, _ in each) > 10
    assert play(ours.port, script) == expected
