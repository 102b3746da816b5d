import pytest

from tests.compat.support import DEAD_LETTERS, now
from tests.support import wait_until


@pytest.fixture
def mortuary(join, name):
    """Subscribed to the dead letters that were sent with `case=name`."""
    peer = join()
    peer.subscribe(DEAD_LETTERS, selector=f"case = '{name}'")
    return peer


def test_nack(client, queue, name, differs):
    client.subscribe(DEAD_LETTERS, selector=f"case = '{name}'")
    client.subscribe(queue)
    client.fill(queue, ["job"], case=name)
    first = client.receive()
    client.nack(first)
    again = client.receive()
    assert again.headers["destination"] == differs(ours=queue, activemq=DEAD_LETTERS)
    assert again.headers["message-id"] == first.headers["message-id"]


def test_dead_letter_keeps_its_id_and_says_where_it_was(client, mortuary, queue, name, differs):
    expires = str(now() + 3_600_000)
    client.subscribe(queue)
    client.fill(queue, ["job"], case=name, expires=expires)
    message = client.receive()
    client.nack(message, requeue="false")
    headers = mortuary.receive().headers
    assert headers["message-id"] == message.headers["message-id"]
    assert (headers["original-destination"], headers["originalExpiration"]) == (queue, expires)
    assert headers["expires"] == "0"
    assert ("dlqDeliveryFailureCause" in headers) is differs(ours=True, activemq=False)


def test_rejected_non_persistent_message(client, mortuary, queue, name, differs):
    client.subscribe(queue)
    client.fill(queue, ["job"], case=name, persistent="false")
    client.nack(client.receive(), requeue="false")
    left = mortuary.rest(DEAD_LETTERS, case=name)
    assert left == differs(ours=["job"], activemq=[])


def test_nack_in_client_mode(client, mortuary, queue, name, differs):
    client.subscribe(queue, ack="client")
    client.fill(queue, "ab", case=name)
    client.nack(client.hold(2)[1], requeue="false")
    assert mortuary.rest(DEAD_LETTERS, case=name) == differs(ours=["a", "b"], activemq=["b"])


def test_nack_on_a_plain_topic_subscription_drops_the_copy(client, mortuary, topic, name):
    client.subscribe(topic)
    client.fill(topic, ["news"], case=name)
    client.nack(client.receive())
    assert client.rest(topic) == []
    assert mortuary.rest(DEAD_LETTERS, case=name) == []


def test_expired_message_is_dead_lettered_only_if_marked_persistent(client, mortuary, queue, name):
    past = now() - 1000
    client.send(queue, "unmarked", case=name, expires=past)
    client.send(queue, "transient", case=name, expires=past, persistent="false")
    client.send(queue, "persistent", case=name, expires=past, persistent="true")
    assert client.drain(queue) == []
    letter = mortuary.receive()
    assert (letter.text, letter.headers["original-destination"]) == ("persistent", queue)
    assert "expired" in letter.headers["dlqDeliveryFailureCause"].lower()
    assert mortuary.rest(DEAD_LETTERS, case=name) == []


def test_message_expires_while_it_waits(client, mortuary, queue, name):
    expires = now() + 200
    client.fill(queue, ["stale"], case=name, expires=expires)
    wait_until(lambda: now() > expires)
    assert client.drain(queue) == []
    assert mortuary.take(1) == ["stale"]


def test_ttl_means_nothing(client, queue):
    client.fill(queue, ["kept"], ttl=-1)
    assert client.drain(queue) == ["kept"]


def test_dead_letters_are_selected_by_where_they_came_from(client, queue):
    uri = queue.replace("/queue/", "queue://")
    client.subscribe(DEAD_LETTERS, selector=f"JMSDestination = '{uri}'")
    client.fill(queue, ["stale"], expires=1)
    assert client.receive().headers["original-destination"] == queue
