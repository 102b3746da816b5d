import pytest

from stompbroker.core.delivery.message import SMALL_BODY

Q, DLQ = "/queue/q", "/queue/ActiveMQ.DLQ"


def dead_letters(world):
    undertaker = world.connect()
    undertaker.subscribe(DLQ, ack="auto")
    return undertaker.take()


def in_millis(world, seconds):
    return int((world.clock.wall() + seconds) * 1000)


@pytest.mark.parametrize("persistent", ["true", "false"])
@pytest.mark.parametrize("size", [1, SMALL_BODY + 1])
def test_a_message_climbs_the_ladder_and_is_then_dead_lettered(make_world, persistent, size):
    world = make_world("[queue:q]\nretry_delays = 1s, 5s")
    client = world.connect()
    client.subscribe(Q)
    client.send(Q, "x" * size, persistent=persistent)
    (got,) = client.take()
    message_id = got.headers["message-id"]
    for count, delay in ((2, 1), (3, 5)):
        client.nack(got)
        world.wait(delay - 0.01)
        assert client.take() == []
        world.wait(0.02)
        (got,) = client.take()
        assert (got.headers["redelivered"], got.headers["JMSXDeliveryCount"]) == (
            "true",
            str(count),
        )
    client.nack(got)
    (dead,) = dead_letters(world)
    assert (dead.headers["message-id"], dead.text) == (message_id, "x" * size)
    assert dead.headers["original-destination"] == Q
    assert "retry_delays" in dead.headers["dlqDeliveryFailureCause"]


def test_the_wait_and_the_count_survive_a_restart(make_world):
    world = make_world("[queue:q]\nretry_delays = 60s")
    client = world.connect()
    client.send(Q, "x")
    client.subscribe(Q)
    client.nack(*client.take())
    world.crash()
    client = world.connect()
    client.subscribe(Q)
    client.send(Q, "flows meanwhile")
    world.wait(59)
    assert client.drain() == ["flows meanwhile"]
    world.wait(2)
    client.nack(*client.take())
    assert [dead.text for dead in dead_letters(world)] == ["x"]


def test_a_nack_in_the_dead_letter_queue_waits_and_loses_nothing(make_world):
    world = make_world("[queue:>]\nretry_delays =\ndead_letter_queue = graves")
    client = world.connect()
    client.subscribe("/queue/>")
    client.send(Q, "x")
    client.nack(*client.take())
    for _ in range(3):
        client.nack(*client.take(), requeue="false")
        assert client.inbox == []
        world.wait(1.01)
    assert client.inbox[0].headers["destination"] == "/queue/graves"


def test_only_lost_connections_count_and_the_count_survives_a_restart(make_world):
    world = make_world("[queue:q]\nmax_crashes = 3")
    for body in ("poison", "innocent"):
        world.connect().send(Q, body)
    for crashed in (True, False, True, False, False, True):
        assert world.queue(Q).depth == 2
        client = world.connect()
        client.subscribe(Q)
        client.close(crashed=crashed)
        world.restart()
    assert [dead.text for dead in dead_letters(world)] == ["poison"]
    assert world.queue(Q).depth == 1


@pytest.mark.parametrize("memory", ["128MB", "1KB"])
def test_messages_expire_though_no_lane_reads_them(make_world, memory):
    world = make_world(f"[broker]\nmemory_limit = {memory}")
    client, expires = world.connect(), in_millis(world, 5)
    client.send(Q, "asked", persistent="true", expires=expires)
    client.send(Q, "default", expires=expires)
    client.send(Q, "transient", persistent="false", expires=expires)
    client.send(Q, "lasting", persistent="false", expires=in_millis(world, 100))
    world.wait(7)
    assert (world.queue(Q).depth, world.queue(Q).expired) == (1, 3)
    (dead,) = dead_letters(world)
    assert (dead.text, dead.headers["expires"]) == ("asked", "0")
    assert dead.headers["originalExpiration"] == str(expires)
    world.wait(100)
    assert world.queue(Q).depth == 0


def test_a_message_in_flight_expires_only_once_it_is_returned(world):
    client = world.connect()
    subscription = client.subscribe(Q)
    client.send(Q, "x", persistent="true", expires=in_millis(world, 1))
    world.wait(10)
    assert world.queue(Q).in_flight == 1
    client.unsubscribe(subscription)
    world.wait(2)
    assert [dead.text for dead in dead_letters(world)] == ["x"]


def test_a_sweep_goes_past_its_first_slice(world):
    client, expires = world.connect(), in_millis(world, 5)
    world.prompt = False
    for _ in range(1300):
        client.send(Q, "x", expires=expires)
    world.restart()
    world.wait(6)
    assert (world.queue(Q).depth, world.queue(Q).expired) == (0, 1300)
