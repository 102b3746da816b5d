"""With the settings that docs/moving/activemq.md gives, these differences are gone."""

import re
from pathlib import Path

import pytest

from tests.compat.support import DEAD_LETTERS, PAGE, numbers

MANUAL = Path(__file__).parents[2] / "docs/moving/activemq.md"


@pytest.fixture(scope="module")
def broker(launch):
    [settings] = re.findall(r"```ini\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    with launch(settings) as started:
        yield started


@pytest.fixture(params=["queue", "durable"])
def subscribe(request, name):
    """Subscribes a client to a queue, or durably to a topic. Returns the destination."""
    durable = request.param == "durable"
    destination = f"/{'topic' if durable else 'queue'}/{name}"

    def to(client):
        client.subscribe(destination, {"activemq.subscriptionName": name} if durable else {})
        return destination

    return to


def test_message_is_not_persistent_unless_marked(client, subscribe):
    client.send(subscribe(client), "unmarked")
    assert "persistent" not in client.receive().headers


def test_first_nack_dead_letters(client, subscribe, name):
    client.fill(subscribe(client), ["job"], case=name)
    client.subscribe(DEAD_LETTERS, selector=f"case = '{name}'")
    client.nack(client.receive())
    assert client.receive().headers["destination"] == DEAD_LETTERS


def test_message_that_crashes_its_consumers_keeps_coming(join, client, queue):
    client.fill(queue, ["poison"])
    for _ in range(15):
        consumer = join()
        consumer.subscribe(queue)
        assert consumer.receive().text == "poison"
        consumer.close()


def test_a_page_of_unwanted_messages_hangs_the_queue(client, queue):
    for reds in PAGE - 1, PAGE:
        client.fill(f"{queue}.{reds}", numbers(reds), color="red")
        client.fill(f"{queue}.{reds}", [f"behind {reds}"], color="blue")
        client.subscribe(f"{queue}.{reds}", selector="color = 'blue'")
    assert client.take(1) == [f"behind {PAGE - 1}"]
    assert client.gets_nothing()
