"""Clients of three dialects on one broker, and the statistics queue."""

import json
from xml.etree import ElementTree

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.passwords import hash_password

DIALECTS = ("activemq", "rabbitmq", "artemis")
STATISTICS = "/queue/ActiveMQ.Statistics.Destination."
JSON = {"transformation": "jms-map-json"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    secret, everything = f"password_hash = {hash_password('secret')}", "/queue/>, /topic/>"
    settings = f"[user:monitor]\n{secret}\nsubscribe = /queue/depth.a\n[exchange:events]\n"
    for name in DIALECTS:
        settings += f"[user:{name}]\n{secret}\ndialect = {name}\n"
        settings += f"send = {everything}\nsubscribe = {everything}\n"
    with BrokerProcess(tmp_path_factory.mktemp("dialects"), settings) as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture
def client(broker, connect):
    return lambda name, **more: connect(broker, login=name, passcode="secret", **more)


def test_all_dialects_share_a_topic_and_each_sees_its_own_name(client):
    names = {"activemq": "/topic/news.>", "rabbitmq": "/topic/#.eu", "artemis": "news.*"}
    peers = {dialect: client(dialect) for dialect in DIALECTS}
    for dialect, peer in peers.items():
        peer.subscribe(names[dialect])
    for dialect, peer in peers.items():
        peer.send("news.eu" if dialect == "artemis" else "/topic/news.eu", dialect)
    for dialect, peer in peers.items():
        shown = "news.eu" if dialect == "artemis" else "/topic/news.eu"
        got = [peer.receive() for _ in DIALECTS]
        assert [(each.text, each.headers["destination"]) for each in got] == [
            (sender, shown) for sender in DIALECTS
        ]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_reply_queue_subscribes_by_itself(client, queue, version, dialect):
    caller, worker = client("rabbitmq", version=version), client(dialect, version=version)
    worker.subscribe(queue)
    for number in "12":
        caller.send(queue, number, {"reply-to": "/temp-queue/answers"})
        reply_to = worker.receive().headers["reply-to"]
        assert reply_to.startswith("/reply-queue/") == (dialect == "rabbitmq")
        worker.send(reply_to, number)
        reply = caller.receive()
        assert (reply.text, reply.headers["subscription"]) == (number, "/temp-queue/answers")
    caller.disconnect()
    worker.send(reply_to, "late")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("caller_dialect", "reply_to"), [("rabbitmq", "/exchange/events/r"), ("activemq", "replies")]
)
def test_a_reply_to_means_the_same_to_every_worker(
    client, queue, dialect, caller_dialect, reply_to
):
    caller, worker = client(caller_dialect), client(dialect)
    caller.subscribe(reply_to, ack="auto")
    worker.subscribe(queue)
    caller.send(queue, "", {"reply-to": reply_to})
    worker.send(worker.receive().headers["reply-to"], "answer")
    assert caller.receive().text == "answer"
    caller.disconnect()


def test_a_form_that_cannot_be_honoured_gets_an_error(client):
    peer = client("rabbitmq")
    peer.write("SUBSCRIBE", id="1", destination="/exchange/amq.match")
    assert "headers exchange" in peer.error()


def test_the_released_dialect_keeps_an_exchange_as_a_name(client):
    peer = client("activemq")
    peer.send("/exchange/events/k", "a")
    peer.subscribe("/exchange/events/k")
    assert peer.receive().headers["destination"] == "/queue//exchange/events/k"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_statistics_in_xml(client, queue, dialect):
    peer, worker, name = client(dialect), client(dialect), queue.removeprefix("/queue/")
    for body in "abc":
        peer.send(queue, body)
    worker.subscribe(queue, {"prefetch-count": 1})
    worker.ack(worker.receive())
    worker.receive()
    peer.subscribe("/temp-queue/r", ack="auto")
    for asked in "unknown", name:
        peer.send(STATISTICS + asked, "", {"reply-to": "/temp-queue/r", "correlation-id": asked})
    reply = peer.receive()
    assert (reply.headers["type"], reply.headers["correlation-id"]) == ("Advisory", name)
    assert {key.text: value.text for key, value in ElementTree.fromstring(reply.text)} == {
        "brokerName": "default",
        "destinationName": f"queue://{name}",
        "size": "2",
        "enqueueCount": "3",
        "dequeueCount": "1",
        "dispatchCount": "2",
        "inflightCount": "1",
        "expiredCount": "0",
        "consumerCount": "1",
    }


def test_statistics_in_json_show_only_what_the_user_may_read(client):
    sender, monitor = client("activemq"), client("monitor")
    for name in "ba":
        sender.send(f"/queue/depth.{name}")
    subscription = monitor.subscribe("/temp-queue/r", JSON, ack="auto", prefetch=0)
    monitor.send(STATISTICS + "depth.>", "", {"reply-to": "/temp-queue/r"})
    (reply,) = monitor.pull(subscription, 10)
    entries = json.loads(reply.text)["map"]["entry"]
    assert {"string": ["destinationName", "queue://depth.a"]} in entries
    assert {"string": "size", "long": 1} in entries


def test_a_queue_with_the_name_of_a_request_gets_it(client):
    peer = client("activemq")
    peer.subscribe(STATISTICS + "mine")
    peer.send(STATISTICS + "mine", "request", {"reply-to": "/queue/r"})
    assert peer.receive().text == "request"
