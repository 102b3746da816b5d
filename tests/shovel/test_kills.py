"""`kill -9` for each of the three processes, while the target has what the source still holds."""

import math

import pytest

from tests.shovel.support import UNTIL_EMPTY, fill, numbers_in, sides

COUNT = 1000
WINDOW = 50
BETWEEN_KILLS = 150


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("source", "target", "flags", "exactly_once"),
    [
        ("second", "ours", [], True),
        ("activemq", "ours", [], True),
        ("ours", "activemq", [], False),
        ("rabbitmq", "ours", ["--id-header", "number"], True),
        ("ours", "rabbitmq", [], False),
    ],
)
def test_nothing_is_lost_and_order_is_kept(
    request, shovel, relay_to, queue, source, target, flags, exactly_once
):
    source, target = request.getfixturevalue(source), request.getfixturevalue(target)
    fill(source, queue, range(COUNT))
    relay = relay_to(target)
    relay.allowed = BETWEEN_KILLS
    route = sides(source, target, through=relay)
    running = shovel(queue, *route, "--window", WINDOW, *UNTIL_EMPTY, *flags)
    for victim in (running, source, target):
        running.wait_for(lambda: relay.passed == relay.allowed and relay.holding)
        victim.kill()
        victim.start()
        relay.allowed += BETWEEN_KILLS
    relay.allowed = math.inf
    running.ends_with(0)

    assert "the source works again" in running.errors
    assert "the target works again" in running.errors
    arrived = numbers_in(target, queue)
    assert (arrived if exactly_once else list(dict.fromkeys(arrived))) == list(range(COUNT))
    assert ("that the target had already" in running.out) == exactly_once
    assert numbers_in(source, queue) == []


def test_from_rabbitmq_without_an_id_header_a_kill_repeats_and_loses_nothing(
    shovel, relay_to, rabbitmq, ours, queue
):
    fill(rabbitmq, queue, range(300))
    relay = relay_to(ours)
    relay.allowed = 100
    running = shovel(queue, *sides(rabbitmq, ours, through=relay), "--window", WINDOW, *UNTIL_EMPTY)
    running.wait_for(lambda: relay.holding)
    running.kill()
    relay.allowed = math.inf
    running.start()
    running.ends_with(0)
    arrived = numbers_in(ours, queue)
    assert list(dict.fromkeys(arrived)) == list(range(300))
    assert 300 < len(arrived) <= 300 + 2 * WINDOW
