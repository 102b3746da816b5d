import time

import pytest

from tests.compat.support import DEEP, EVERY_MINUTE, LAST, now, numbers
from tests.support import PATIENCE

HOUR = 3_600_000


@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_delayed_message_comes_when_it_is_due(client, name, kind):
    destination, due = f"/{kind}/{name}", now() + 300
    client.subscribe(destination)
    client.fill(destination, ["much later"], AMQ_SCHEDULED_DELAY=HOUR)
    client.fill(destination, ["soon"], AMQ_SCHEDULED_DELAY=300, note="kept")
    message = client.receive()
    assert now() >= due
    assert (message.text, message.headers["note"]) == ("soon", "kept")
    assert message.headers["scheduledJobId"]
    assert "AMQ_SCHEDULED_DELAY" not in message.headers
    assert client.rest(destination) == []


def test_repeats_are_messages_of_one_job_with_their_own_ids(client, queue):
    client.subscribe(queue)
    client.fill(queue, ["tick"], AMQ_SCHEDULED_PERIOD=50, AMQ_SCHEDULED_REPEAT=2)
    ticks = [message.headers for message in client.hold(3)]
    assert len({headers["message-id"] for headers in ticks}) == 3
    assert len({headers["scheduledJobId"] for headers in ticks}) == 1
    client.fill(queue, [LAST], AMQ_SCHEDULED_DELAY=600)
    assert client.until_last() == []


def test_absolute_time(client, queue, differs):
    """ActiveMQ 5.17 does not know the header."""
    client.subscribe(queue)
    client.fill(queue, ["later"], AMQ_SCHEDULED_TIME=now() + HOUR)
    client.fill(queue, [LAST], AMQ_SCHEDULED_TIME=now() + 100)
    assert client.until_last() == differs(ours=[], activemq=["later"])


def test_cron_message_waits_for_its_match(client, queue):
    other_month = 1 + (int(time.strftime("%m")) + 5) % 12
    client.fill(queue, ["in half a year"], AMQ_SCHEDULED_CRON=f"0 12 15 {other_month} *")
    assert client.drain(queue) == []


def test_scheduled_job_id_from_the_sender(client, queue, differs):
    client.fill(queue, ["resent"], AMQ_SCHEDULED_DELAY=HOUR, scheduledJobId="earlier")
    assert client.drain(queue) == differs(ours=[], activemq=["resent"])


def test_lifetime_starts_at_delivery(client, queue):
    expires = now() + HOUR
    client.subscribe(queue)
    client.fill(queue, ["job"], AMQ_SCHEDULED_DELAY=300, expires=expires)
    assert int(client.receive().headers["expires"]) >= expires + 300


def test_schedule_with_a_selector_and_a_transaction(client, queue):
    client.subscribe(queue, selector="color = 'blue'")
    for text, end in ("aborted", client.abort), ("committed", client.commit):
        client.begin()
        for color in "red", "blue":
            sent = {"color": color, "transaction": "t", "AMQ_SCHEDULED_DELAY": 50}
            client.fill(queue, [f"{text} {color}"], sent)
        end()
    assert client.take(1) == ["committed blue"]


def test_scheduled_message_reaches_durable_and_virtual_subscribers(join, client, name):
    topic = f"/topic/VirtualTopic.{name}"
    durable = join({"client-id": name})
    durable.subscribe(topic, {"activemq.subscriptionName": "audit"})
    client.subscribe(f"/queue/Consumer.a.VirtualTopic.{name}")
    client.fill(topic, ["news"], AMQ_SCHEDULED_DELAY=50)
    assert durable.take(1) == client.take(1) == ["news"]


def test_deep_schedule_outlives_a_restart(broker, join, queue):
    client = join()
    client.fill(queue, ["much later"], AMQ_SCHEDULED_DELAY=HOUR)
    client.fill(queue, numbers(DEEP), AMQ_SCHEDULED_DELAY=1500)
    broker.restart()
    client = join()
    client.subscribe(queue)
    assert sorted(client.take(DEEP), key=int) == numbers(DEEP)
    assert client.rest(queue) == []


def test_cron_message_comes_at_its_match(client):
    client.subscribe(EVERY_MINUTE)
    client.link.settimeout(60 + PATIENCE)
    tick = client.receive()
    assert tick.text == "tick"
    assert tick.headers["scheduledJobId"]
    assert "AMQ_SCHEDULED_CRON" not in tick.headers


def test_more_than_a_thousand_repeats(client, queue, differs):
    sent = {"AMQ_SCHEDULED_PERIOD": HOUR, "AMQ_SCHEDULED_REPEAT": 1001}
    outcome = client.outcome("SEND", sent, destination=queue)
    assert outcome == differs(ours="receipt", activemq="error")
