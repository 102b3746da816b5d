"""Real processes under a wall clock that steps a minute either way.

A wait that followed the wall clock would end at once, or would outlast the tests' patience.
"""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.passwords import hash_password
from tests.console.support import Visitor, queue_path
from tests.faults.group import Member
from tests.faults.support import Store
from tests.support import PATIENCE, wait_until

SETTINGS = """
[queue:patient.>]
ack_timeout = 50s
[queue:impatient.>]
ack_timeout = 500ms
[queue:>]
retry_delays = 500ms
"""
CLIENT = """
import sys, time
from stompbroker.client import Connection
with Connection(sys.argv[1], heartbeat=0.5, reconnect_timeout=0) as connection:
    consumer = connection.subscribe(sys.argv[2])
    started = time.monotonic()
    print("waiting", flush=True)
    assert consumer.receive(2) is None
    assert time.monotonic() - started >= 2
    connection.send(sys.argv[2], "still connected")
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory, wall_clock):
    folder = tmp_path_factory.mktemp("stepping")
    with BrokerProcess(folder, SETTINGS, environment=wall_clock.environment) as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture
def peer(broker, connect):
    return connect(broker)


@contextmanager
def takes_at_least(seconds):
    started = time.monotonic()
    yield
    assert time.monotonic() - started >= seconds - 0.01


def test_the_brokers_timestamps_follow_the_step(peer, queue, step):
    peer.subscribe(queue)
    peer.send(queue)
    step()
    peer.send(queue)
    before, after = (int(peer.receive().headers["timestamp"]) for _ in range(2))
    assert abs(after - before) > 30_000


def test_heart_beats_go_on_both_ways(broker, connect, queue, step):
    peer = connect(broker, {"heart-beat": "5000,200"})
    step()
    for _ in range(5):
        assert set(peer.link.recv(100)) == set(b"\n")
        peer.link.sendall(b"\n")
    peer.send(queue)


def test_a_silent_client_is_closed_on_time(broker, connect, step):
    with takes_at_least(0.6):
        peer = connect(broker, {"heart-beat": "300,0"})
        step()
        assert "heart-beat" in peer.error()


def test_ack_timeout_does_not_fire_early(peer, queue, step):
    patient = queue.replace("/queue/", "/queue/patient.")
    peer.subscribe(patient)
    peer.send(patient)
    message = peer.receive()
    step()
    assert peer.pull(peer.subscribe(queue, prefetch=0), timeout=1200) == []
    peer.ack(message)


def test_ack_timeout_fires_on_time(broker, peer, connect, queue, step):
    impatient = queue.replace("/queue/", "/queue/impatient.")
    peer.send(impatient, "held")
    with takes_at_least(0.5):
        peer.subscribe(impatient)
        peer.receive()
        step()
        assert "ack_timeout" in peer.error()


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_a_scheduled_delay_keeps_its_length(peer, queue, step, persistent):
    peer.subscribe(queue)
    with takes_at_least(0.5):
        peer.send(queue, "later", AMQ_SCHEDULED_DELAY=500, persistent=persistent)
        step()
        assert peer.receive().text == "later"


def test_a_delay_that_begins_after_the_step_keeps_its_length(peer, queue, step):
    peer.subscribe(queue)
    peer.send(queue, "much later", AMQ_SCHEDULED_DELAY=50_000)
    step()
    with takes_at_least(0.5):
        peer.send(queue, "later", AMQ_SCHEDULED_DELAY=500)
        assert peer.receive().text == "later"


def test_a_retry_delay_keeps_its_length(peer, queue, step):
    peer.subscribe(queue)
    peer.send(queue, "again")
    with takes_at_least(0.5):
        peer.nack(peer.receive())
        step()
        assert peer.receive().text == "again"


def test_a_rate_holds(peer, queue, step):
    for number in range(4):
        peer.send(queue, str(number))
    with takes_at_least(0.5):
        peer.subscribe(queue, {"consumer-max-rate": 4})
        assert peer.receive().text == "0"
        step()
        assert [peer.receive().text for _ in range(3)] == ["1", "2", "3"]


def test_a_pull_waits_as_long_as_it_asked(peer, queue, step):
    subscription = peer.subscribe(queue, prefetch=0)
    with takes_at_least(0.5):
        peer.send("/pull", subscription=subscription, timeout=500)
        step()
        assert peer.receive().headers["pull"] == "end"


def test_an_ack_without_a_receipt_is_still_committed(
    start_broker, connect, wall_clock, queue, step
):
    broker = start_broker(environment=wall_clock.environment)
    peer = connect(broker)
    peer.send(queue)
    peer.subscribe(queue)
    message = peer.receive()
    (log,) = broker.folder.rglob("*-wal")
    written = log.read_bytes()
    peer.write("ACK", peer.naming(message))
    time.sleep(0.01)  # The step should land while the commit lingers.
    step()
    wait_until(lambda: log.read_bytes() != written)


def test_a_standby_takes_over(postgres_url, tmp_path, wall_clock, connect, queue, step):
    active, standby = (Member(tmp_path / name, Store(postgres_url)) for name in "ab")
    active.environment |= wall_clock.environment
    standby.environment |= wall_clock.environment
    with active:
        active.wait_until_ready()
        with standby:
            wait_until(lambda: "standing by" in standby.log())
            peer = connect(active)
            step()
            assert peer.pull(peer.subscribe(queue, prefetch=0), timeout=1000) == []
            peer.send(queue, "kept")
            assert not standby.serves()
            active.kill()
            standby.wait_until_ready(PATIENCE)
            peer = connect(standby)
            peer.subscribe(queue)
            assert peer.receive().text == "kept"


def test_the_console_keeps_its_sign_ins_and_forms(start_broker, wall_clock, queue, step):
    user = f"[user:ada]\npassword_hash = {hash_password('secret')}\nconsole = admin"
    visitor = Visitor(start_broker(user, environment=wall_clock.environment).console_url)
    assert visitor.sign_in("ada", "secret").status == 303
    token = visitor.token()
    step()
    visitor.post_form("/send", csrf_token=token, destination=queue, new=queue)
    assert visitor.get("/api/v1" + queue_path(queue)).json["ready"] == 1


def test_the_client_keeps_its_connection_and_its_timeouts(broker, wall_clock, queue, step):
    command = [sys.executable, "-c", CLIENT, broker.address, queue]
    environment = os.environ | wall_clock.environment
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as client:
        try:
            assert client.stdout.readline() == b"waiting\n"
            step()
            assert client.wait(PATIENCE) == 0
        finally:
            client.kill()
