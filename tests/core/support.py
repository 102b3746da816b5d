"""Steps that many of the core's tests take."""

from pathlib import Path

from stompbroker.config import loads

Q, DLQ = "/queue/q", "/queue/ActiveMQ.DLQ"


def fill(world, destination, bodies, **headers):
    producer = world.connect()
    for body in bodies:
        producer.send(destination, body, headers)
    producer.close()


def consumer(world, destination=Q, headers=(), /, **more):
    client = world.connect()
    client.subscription = client.subscribe(destination, headers, **more)
    return client


def contents(world, destination):
    """Take all that waits there."""
    reader = consumer(world, destination, ack="auto")
    reader.close()
    return reader.texts()


def take_one(client, text):
    (got,) = client.take()
    assert got.text == text
    return got


def reconfigure(world, settings):
    """The store stays the same, and a restart keeps the new settings."""
    store = f"\n[store]\nurl = {world.settings.store.url}"
    world.settings = loads(settings + store, folder=Path())
    world.broker.reconfigure(world.settings)
    world.settle()
