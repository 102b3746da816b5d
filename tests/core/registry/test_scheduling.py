import pytest

from stompbroker.core.errors import Refused
from tests.core.harness import START


def firings(world, destination, seconds, **schedule):
    """When a message scheduled now is delivered, in seconds from now, and what arrives."""
    client, times = world.connect(), []
    client.on_delivery = lambda got: times.append(round(world.clock.wall() - START, 2))
    client.subscribe(destination, ack="auto")
    client.send(destination, "x", {f"AMQ_SCHEDULED_{k}": v for k, v in schedule.items()})
    world.wait(seconds)
    return times, client.take()


@pytest.mark.parametrize("destination", ["/queue/q", "/topic/t", "/temp-queue/r"])
@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"DELAY": 1500}, [1.5]),
        ({"DELAY": 0}, [0]),
        ({"TIME": (START + 7) * 1000}, [7]),
        ({"TIME": 1}, [0]),
        ({"DELAY": 1000, "PERIOD": 2000, "REPEAT": 2}, [1, 3, 5]),
        ({"PERIOD": 100_000, "REPEAT": -1}, [0, 100, 200]),
        ({"CRON": "*/2 * * * *"}, [120, 240]),
        (
            {"CRON": "*/2 * * * *", "DELAY": 1000, "PERIOD": 500, "REPEAT": 1},
            [121, 121.5, 241, 241.5],
        ),
    ],
)
def test_a_message_fires_when_its_headers_say(world, destination, schedule, expected):
    times, delivered = firings(world, destination, 250, **schedule)
    assert times == expected
    assert len({got.headers["message-id"] for got in delivered}) == len(expected)
    assert len({got.headers["scheduledJobId"] for got in delivered}) == 1
    assert not any(name.startswith("AMQ_") for got in delivered for name in got.headers)


def test_scheduled_messages_are_not_held_in_memory_and_outlast_a_crash(world):
    client = world.connect()
    client.subscribe("/topic/t", {"activemq.subscriptionName": "d"})
    client.send("/topic/t", "x", AMQ_SCHEDULED_DELAY=5000, expires=(START + 1) * 1000)
    assert world.broker.memory.used == 0
    world.crash()
    world.wait(5.5)
    client = world.connect()
    client.subscribe("/topic/t", {"activemq.subscriptionName": "d"})
    (got,) = client.take()
    assert got.headers["expires"] == str((START + 6) * 1000)


def test_repeats_wait_for_room_under_max_length(make_world):
    world = make_world("[queue:q]\nmax_length = 4")
    client = world.connect()
    client.send("/queue/q", "x", AMQ_SCHEDULED_PERIOD=1000, AMQ_SCHEDULED_REPEAT=9)
    world.wait(60)
    assert world.queue("/queue/q").length == 4
    client.subscribe("/queue/q", ack="auto")
    world.wait(60)
    assert len(client.take()) == 10


@pytest.mark.parametrize(
    ("name", "value"),
    [("DELAY", "soon"), ("PERIOD", -1), ("CRON", "* *"), ("CRON", "0 0 30 2 *"), ("REPEAT", -1)],
)
def test_a_bad_schedule_is_refused_by_name(world, name, value):
    with pytest.raises(Refused, match=f"AMQ_SCHEDULED_{name}"):
        world.connect().send("/queue/q", "x", {f"AMQ_SCHEDULED_{name}": value})
