"""Everyday failures jam no queue, and lose or repeat no message. These need real sockets."""

import socket
from contextlib import suppress

import pytest

from stompbroker._process import BrokerProcess
from tests.api.support import Api, route
from tests.faults.support import drain
from tests.support import wait_until

SETTINGS = """
[queue:fragile.>]
max_crashes = 1
[queue:full.>]
max_length = 1
[queue:timed.>]
ack_timeout = 2s
[queue:patient.>]
retry_delays = 1h
"""
DLQ = "/queue/ActiveMQ.DLQ"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("failures"), SETTINGS) as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture
def api(broker):
    return Api(broker)


@pytest.fixture
def name(queue):
    return queue.removeprefix("/queue/")


@pytest.fixture
def waiting(broker, connect):
    """Takes all that waits in a queue, and returns the bodies."""
    return lambda queue, **headers: [each.text for each in drain(connect(broker), queue, headers)]


@pytest.fixture
def dead(waiting):
    return lambda queue: waiting(DLQ, selector=f"JMSCorrelationID = '{queue}'")


@pytest.fixture
def holding(broker, connect):
    """Makes a worker, and sends it `job`."""

    def start(queue, headers=()):
        worker = connect(broker, headers)
        worker.subscribe(queue, prefetch=1)
        worker.send(queue, "job", JMSCorrelationID=queue)
        return worker, worker.receive()

    return start


def wait_for_no_consumers(api, queue):
    wait_until(lambda: api.get(route(queue))["consumers"] == 0)


def test_a_reply_to_a_caller_who_has_gone_is_receipted(broker, connect, api, queue, waiting):
    gone, present, worker = (connect(broker) for _ in range(3))
    gone.send(queue, "first", {"reply-to": "/temp-queue/r"})
    gone.disconnect()
    present.subscribe("/temp-queue/r")
    present.send(queue, "second", {"reply-to": "/temp-queue/r"})
    forgiven = api.get("/overview")["forgiven"]
    worker.subscribe(queue, prefetch=1)
    for expected in ("first", "second"):
        request = worker.receive()
        assert (request.text, "redelivered" in request.headers) == (expected, False)
        worker.send(request.headers["reply-to"], request.body)
        worker.ack(request)
    worker.disconnect()
    assert (present.receive().text, waiting(queue)) == ("second", [])
    assert api.get("/overview")["forgiven"] == forgiven + 1


@pytest.mark.parametrize(
    "mistake",
    [b"SEND\ndestination:/queue/a\npriority:high\n\n\0", b"FROB\n\n\0", b"\xff\n\n\0"],
    ids=["value", "command", "framing"],
)
def test_an_error_for_its_own_frame_counts_as_a_lost_connection(holding, name, dead, mistake):
    worker, _ = holding(queue := f"/queue/fragile.{name}")
    worker.link.sendall(mistake)
    worker.error()
    assert wait_until(lambda: dead(queue)) == ["job"]


def test_an_operators_disconnect_does_not_count(api, holding, name, waiting):
    worker, _ = holding(queue := f"/queue/fragile.{name}")
    api.post(f"/connections/{worker.connected.headers['session']}/disconnect")
    assert "operator" in worker.error()
    assert waiting(queue) == ["job"]


def test_a_stop_does_not_count(broker, holding, name, waiting):
    holding(queue := f"/queue/fragile.{name}")
    broker.restart()
    assert waiting(queue) == ["job"]


@pytest.mark.parametrize("transacted", [False, True])
def test_a_full_queue_does_not_count_and_lets_the_next_pass(
    broker, connect, holding, name, transacted
):
    worker, _ = holding(queue := f"/queue/fragile.{name}")
    worker.send(queue, "next")
    worker.send(full := f"/queue/full.{name}")
    heir = connect(broker)
    heir.subscribe(queue, prefetch=0, id="s")
    if transacted:
        worker.request("BEGIN", transaction="t")
        worker.send(full, transaction="t")
        worker.write("COMMIT", transaction="t")
    else:
        worker.write("SEND", destination=full)
    assert "max_length" in worker.error()
    texts = [heir.pull("s", timeout=20_000)[0].text for _ in range(2)]
    assert texts == ["next", "job"]


def test_an_ack_in_an_open_transaction_shows_as_held_and_times_out(api, holding, name, waiting):
    worker, job = holding(queue := f"/queue/timed.{name}")
    worker.request("BEGIN", transaction="t")
    worker.ack(job, transaction="t")
    (consumer,) = api.items("/consumers", queue=f"timed.{name}")
    assert (consumer["buffered"], consumer["state"]) == (1, "working")
    held = api.items(f"/consumers/{consumer['id']}/messages")
    assert [each["id"] for each in held] == [job.headers["message-id"]]
    assert "ack_timeout" in worker.error()
    assert waiting(queue) == ["job"]


@pytest.mark.parametrize("receipts", [200, 2000])
def test_a_frozen_client_with_unread_receipts_is_closed(api, holding, queue, waiting, receipts):
    worker, _ = holding(queue, {"heart-beat": "300,0"})
    worker.link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    with suppress(ConnectionError):
        for _ in range(receipts):
            worker.write("ACK", id="unknown", receipt="r" * 8000)
    wait_for_no_consumers(api, queue)
    assert waiting(queue) == ["job"]


@pytest.mark.parametrize("action", ["purge", "move"])
def test_a_group_goes_on_when_its_retry_is_removed(broker, connect, api, name, action):
    worker, queue = connect(broker), f"/queue/patient.{name}"
    for body in "01":
        worker.send(queue, body, JMSXGroupID="g")
    worker.subscribe(queue, prefetch=1)
    worker.nack(first := worker.receive())
    (behind,) = (each for each in api.items(route(queue, "messages")) if each["state"] == "ready")
    why = api.get(route(queue, "messages", behind["id"], "why"))
    assert [each["verdict"] for each in why["consumers"]] == ["group-waiting"]
    target = {"to": name} if action == "move" else {}
    job = api.post(route(queue, action), ids=[first.headers["message-id"]], **target)
    assert (job["count"], worker.receive().text) == (1, "1")


def test_a_suspect_is_explained_and_can_be_purged(broker, connect, api, holding, name):
    victim, job = holding(queue := f"/queue/fragile.{name}")
    victim.subscribe(queue)
    victim.send(queue, "second")
    second = victim.receive()
    chosen = connect(broker)
    chosen.subscribe(queue, selector="own = 'yes'")
    chosen.send(queue, "held", own="yes")
    assert chosen.receive().text == "held"
    chosen.subscribe(queue)
    victim.close()

    def verdicts(message):
        why = api.get(route(queue, "messages", message.headers["message-id"], "why"))
        return {each["verdict"] for each in why["consumers"]} - {"selector-mismatch"}

    wait_until(lambda: verdicts(job) == {"set-aside"})
    assert verdicts(second) == {"isolating"}
    api.post(route(queue, "purge"), ids=[each.headers["message-id"] for each in (job, second)])
    chosen.send(queue, "later")
    assert chosen.receive().text == "later"


class TestAWildcardConsumerOfVirtualTopics:
    @pytest.fixture
    def pattern(self, name):
        return f"/queue/Consumer.A.VirtualTopic.{name}.>"

    @pytest.fixture
    def worker(self, broker, connect, name, pattern):
        worker = connect(broker)
        worker.subscribe(pattern)
        worker.send(f"/topic/VirtualTopic.{name}.seen")
        worker.ack(worker.receive())
        return worker

    def test_misses_nothing_over_a_kill(self, broker, connect, name, pattern, worker, waiting):
        worker.disconnect()
        producer = connect(broker)
        for number, topic in enumerate(["seen", "new", "seen", "new", "other"], 1):
            producer.send(f"/topic/VirtualTopic.{name}.{topic}", str(number))
        broker.kill()
        broker.start()
        assert waiting(pattern) == list("12345")

    def test_outlasts_the_deletion_of_its_queue(self, api, name, worker):
        api.post(route(f"Consumer.A.VirtualTopic.{name}.seen", "delete"))
        worker.send(f"/topic/VirtualTopic.{name}.seen", "again")
        assert worker.receive().text == "again"

    def test_is_listed_until_it_is_deleted(self, broker, connect, api, name, pattern, worker):
        def listed():
            queues = api.items("/queues", search=name)
            return {
                each["name"].rpartition(".")[2]: (each["kind"], each["ready"]) for each in queues
            }

        worker.disconnect()
        producer = connect(broker)
        producer.send(f"/topic/VirtualTopic.{name}.seen")
        assert listed() == {">": ("pattern", 0), "seen": ("virtual", 1)}
        assert api.post(route(pattern, "delete"))["count"] == 0
        producer.send(f"/topic/VirtualTopic.{name}.new")
        assert listed() == {"seen": ("virtual", 1)}
