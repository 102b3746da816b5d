"""`drain_timeout`: a restart repeats nothing that was finished in time."""

import signal

import pytest

from tests.api.support import Api
from tests.faults.support import accepts_connections, drain
from tests.support import wait_until


@pytest.fixture
def stopping(start_broker, connect, queue):
    """A broker that has been told to stop, and a worker that holds two of its three messages."""

    def stop(timeout):
        broker = start_broker(f"[broker]\ndrain_timeout = {timeout}\n[queue:>]\nmax_crashes = 1\n")
        worker = connect(broker)
        for text in "abc":
            worker.send(queue, text)
        worker.subscribe(queue, prefetch=2)
        held = worker.receive(), worker.receive()
        broker.send_signal(signal.SIGTERM)
        wait_until(lambda: "waiting up to" in broker.log())
        return broker, worker, held

    return stop


def left(broker, connect, queue):
    assert broker.stop() == 0
    return [message.text for message in drain(connect(broker.start()), queue)]


def test_workers_finish_what_they_hold_and_get_no_more(stopping, connect, queue):
    broker, worker, (a, b) = stopping("1h")
    wait_until(lambda: not accepts_connections(broker.port))
    probes = [Api(broker).request("GET", path, root="") for path in ("/healthz", "/livez")]
    assert [(each.status, each.json["status"]) for each in probes] == [
        (503, "stopping"),
        (200, "alive"),
    ]
    worker.ack(a)
    worker.send(queue, "result")
    worker.request("BEGIN", transaction="t")
    worker.ack(b, transaction="t")
    worker.request("COMMIT", transaction="t")
    assert worker.read() is None
    assert left(broker, connect, queue) == ["c", "result"]


def test_what_is_unfinished_at_the_timeout_comes_again(stopping, connect, queue):
    broker, worker, _ = stopping("1s")
    assert worker.read() is None
    assert left(broker, connect, queue) == ["a", "b", "c"]
    assert "drain_timeout has passed" in broker.log()


def test_a_worker_that_leaves_is_not_waited_for(stopping, connect, queue):
    broker, worker, (a, _) = stopping("1h")
    worker.ack(a)
    worker.disconnect()
    assert left(broker, connect, queue) == ["b", "c"]
