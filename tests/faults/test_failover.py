"""Brokers that share a PostgreSQL database: one serves, and the others wait to take over."""

import signal
from contextlib import suppress

import pytest

from stompbroker.client import Connection, ConnectionLost
from tests.faults.group import Member, active_and_standby
from tests.faults.support import Store, drain, numbers, send_many
from tests.postgres import PASSWORD, PostgresServer
from tests.support import PATIENCE, wait_until


@pytest.fixture
def pair(postgres_store, tmp_path):
    with active_and_standby(tmp_path, postgres_store) as members:
        yield members


def test_a_standby_keeps_its_port_closed_and_says_so(pair):
    active, standby = pair
    assert (active.serves(), standby.serves()) == (True, False)
    assert active.health() == (200, "serving")
    assert standby.health() == (503, "standby")

    assert active.stop() == 0

    standby.wait_until_ready()
    assert standby.health() == (200, "serving")


def test_a_standby_stops_cleanly(pair):
    assert pair[1].stop() == 0


def test_after_a_kill_the_client_moves_over_and_nothing_is_lost(pair, queue):
    active, standby = pair
    addresses = [f"127.0.0.1:{member.stomp_port}" for member in pair]
    with Connection(addresses) as connection:
        consumer = connection.subscribe(queue, prefetch=1)
        for text in ("acknowledged", "held", "waiting"):
            connection.send(queue, text)
        consumer.receive(PATIENCE).ack(wait=True)
        held = consumer.receive(PATIENCE)

        active.kill()

        standby.wait_until_ready()
        again = consumer.receive(PATIENCE)
        assert (again.text, again.headers["message-id"]) == ("held", held.headers["message-id"])
        again.ack()
        assert consumer.receive(PATIENCE).text == "waiting"
        with pytest.raises(ConnectionLost):
            held.ack(wait=True)


def test_a_frozen_broker_is_replaced_and_on_waking_confirms_nothing(pair, connect, queue, topic):
    active, standby = pair
    sender, acker, puller, publisher = (connect(active) for _ in range(4))
    send_many(sender, queue, 3, 10)
    held = acker.pull(acker.subscribe(queue, prefetch=0))[0]
    pulling = puller.subscribe(queue, prefetch=0)

    active.send_signal(signal.SIGSTOP)
    sender.write("SEND", {}, "9 unconfirmed", destination=queue, receipt="never")
    acker.write("ACK", acker.naming(held), receipt="never")
    puller.write("SEND", destination="/pull", subscription=pulling, timeout=0)
    publisher.write("SEND", destination=topic, persistent="false", receipt="never")
    standby.wait_until_ready()
    active.send_signal(signal.SIGCONT)

    assert [peer.read() for peer in (sender, acker, puller, publisher)] == [None] * 4
    wait_until(lambda: not active.serves())
    assert numbers(drain(connect(standby), queue)) == [0, 1, 2]
    standby.kill()
    wait_until(active.serves)
    assert drain(connect(active), queue) == []


def test_a_broker_that_loses_its_database_drops_its_clients_and_returns(tmp_path, connect, queue):
    with PostgresServer() as server, Member(tmp_path, Store(server.new_database())) as broker:
        broker.wait_until_ready()
        busy, idle = connect(broker), connect(broker)
        send_many(busy, queue, 3, 10)

        server.stop()
        with suppress(ConnectionError):  # it may have been dropped already
            busy.write("SEND", {}, "9 unconfirmed", destination=queue, receipt="never")

        assert (busy.read(), idle.read()) == (None, None)
        wait_until(lambda: not broker.serves())
        server.start()
        wait_until(broker.serves)
        assert numbers(drain(connect(broker), queue)) == [0, 1, 2]
        assert "Traceback" not in broker.log()
        assert PASSWORD not in broker.log()
