import pytest

from tests.compat.rabbitmq.support import differs
from tests.compat.support import LAST, texts
from tests.support import wait_until


def test_a_queue_has_three_names(client, name):
    for destination in f"/queue/{name}", f"/amq/queue/{name}", name:
        client.send(destination, destination)
    client.subscribe(f"/amq/queue/{name}")
    got = client.held(name)
    assert texts(got) == [f"/queue/{name}", f"/amq/queue/{name}", name]
    assert {each.headers["destination"] for each in got} == {f"/queue/{name}"}


def test_amq_queue_makes_no_queue(client, name):
    client.send(f"/amq/queue/{name}", "lost")
    assert client.refuses("SUBSCRIBE", id="s", destination=f"/amq/queue/{name}")


@pytest.mark.parametrize("ack", ["auto", "client", "client-individual"])
@pytest.mark.parametrize("exchange", ["amq.topic", "amq.direct", "amq.fanout", "shop.eu"])
def test_each_subscriber_of_an_exchange_gets_a_copy(join, name, exchange, ack):
    destination, subscribers = f"/exchange/{exchange}/{name}.k", [join(), join()]
    for each in subscribers:
        each.subscribe(destination, ack=ack)
    join().fill(destination, ["a", "b"])
    shown = f"/topic/{name}.k" if exchange == "amq.topic" else destination
    for each in subscribers:
        got = [(message.text, message.headers["destination"]) for message in each.hold(2)]
        assert got == [("a", shown), ("b", shown)]


def test_a_fanout_needs_no_key(client):
    client.subscribe("/exchange/alerts")
    client.send("/exchange/alerts/any.key", "a")
    assert texts(client.held("/exchange/alerts")) == ["a"]


def test_a_direct_exchange_has_no_wildcards(client, name):
    client.subscribe(f"/exchange/jobs/{name}.*")
    client.send(f"/exchange/jobs/{name}.a", "missed")
    assert client.held(f"/exchange/jobs/{name}.*") == []


def test_standing_bindings_give_each_queue_one_copy(client):
    for key in "orders.paid", "orders", "orders.new.eu", "eu", "refunds.new":
        client.send(f"/exchange/standing/{key}", key)
    assert client.drain("billing") == ["orders.paid", "orders", "orders.new.eu"]
    assert client.drain("europe") == ["orders.new.eu", "eu"]


def test_commas_and_slashes_are_part_of_a_name(client, name):
    client.subscribe(destination := f"/topic/{name}.a,b%2Fc")
    client.send(destination)
    assert client.receive().headers["destination"] == destination


def test_only_rabbitmq_escapes_a_key_on_delivery(client, name):
    client.subscribe(f"/topic/{name}.*")
    client.send(f"/topic/{name}.é")
    shown = client.receive().headers["destination"]
    assert shown == f"/topic/{name}." + differs(ours="é", rabbitmq="%C3%A9")


def test_a_transaction_publishes_at_its_commit(client, join, name):
    destination, sender = f"/exchange/events/{name}", join()
    client.subscribe(destination)
    for body, end in ("aborted", sender.abort), ("committed", sender.commit):
        sender.begin()
        sender.write("SEND", {"destination": destination, "transaction": "t"}, body)
        end()
    sender.send(destination, LAST)
    assert client.until_last() == ["committed"]


@pytest.mark.parametrize(
    "destination", ["/exchange/missing/k", "/exchange/", "/queue/", "/other/x", "/amq/other/x"]
)
def test_a_subscription_to_nowhere_is_refused(client, destination):
    assert client.refuses("SUBSCRIBE", id="s", destination=destination)


def test_a_send_to_an_unknown_exchange_is_refused(client):
    assert client.refuses("SEND", destination="/exchange/missing/k")


def test_a_reply_queue_subscribes_by_itself(client, join, name):
    worker = join()
    worker.subscribe(name)
    for number in "12":
        client.send(name, number, {"reply-to": "/temp-queue/answers", "correlation-id": number})
        request = worker.receive()
        assert request.headers["reply-to"].startswith("/reply-queue/")
        worker.send(request.headers["reply-to"], "", {"correlation-id": number})
        reply = client.receive().headers
        assert (reply["subscription"], reply["correlation-id"]) == ("/temp-queue/answers", number)
        assert "ack" not in reply
        assert reply["destination"].startswith(differs(ours="/temp-queue/", rabbitmq="/queue/"))
    client.disconnect()
    # RabbitMQ 4.2 closes the connection of one who replies just while the queue is going.
    wait_until(lambda: not join().refuses("SEND", destination=request.headers["reply-to"]))


@pytest.mark.parametrize(
    ("command", "headers"),
    [
        ("SEND", {"destination": "/exchange/amq.headers"}),
        ("SEND", {"destination": "/exchange/amq.topic"}),
        ("SEND", {"destination": "/topic/k", "expiration": 0}),
        ("SEND", {"destination": "/topic/k", "reply-to": "/exchange/missing/k"}),
    ],
)
def test_differences_that_are_refused_here(client, command, headers):
    assert client.refuses(command, headers) == differs(ours=True, rabbitmq=False)


@pytest.mark.parametrize(
    ("command", "headers"),
    [
        ("SUBSCRIBE", {"destination": "/temp-queue/x", "id": "s"}),
        ("SEND", {"destination": "/topic/a/b"}),
        ("SEND", {"destination": "/topic/k", "message-id": "mine"}),
    ],
)
def test_differences_that_are_accepted_here(client, command, headers):
    assert client.refuses(command, headers) == differs(ours=False, rabbitmq=True)


def test_a_selector_is_honoured_only_here(client, name):
    client.subscribe(name, selector="color IS NULL")
    client.send(name, "red", color="red")
    assert texts(client.held(name)) == differs(ours=[], rabbitmq=["red"])


def test_a_message_keeps_its_headers(client, name):
    given = {"content-type": "text/plain", "amqp-message-id": "m", "type": "t", "own": "a:b"}
    given |= {"priority": "3", "persistent": "true", "expiration": "60000", "reply-to": "/queue/r"}
    client.subscribe(name)
    client.send(name, "", given)
    headers = client.receive().headers
    assert {header: headers.get(header) for header in given} == given
    assert headers.get("redelivered") == differs(ours=None, rabbitmq="false")


def test_a_timestamp_is_the_senders(client, name):
    client.subscribe(name)
    client.send(name, timestamp=1_700_000_000)
    assert client.receive().headers["timestamp"] == "1700000000"
