"""How warnings are timed, ranked, ignored and listed."""

from dataclasses import replace

import pytest

from stompbroker.config import ConfigError, loads
from stompbroker.operations import Invalid
from stompbroker.operations.warnings import monitor
from tests.operations.support import QUEUE


def fill_store(world, pattern, times):
    """For each second of the pattern, whether store-pressure stood."""
    world.store.capacity, stood = 100, []
    for mark in pattern * times:
        world.store.size = 90 if mark == "#" else 10
        world.wait(1)
        stood.append(bool(world.warnings()))
    return stood


def test_a_condition_that_holds_most_of_the_time_is_one_steady_warning(world, caplog):
    stood = fill_store(world, "###-", 10)
    assert not any(stood[:10])
    assert all(stood[11:])
    fill_store(world, "-", 7)
    lines = [record.getMessage()[:24] for record in caplog.records if "warnings" in record.name]
    assert lines == ["store-pressure: The stor", "store-pressure has ended"]


def test_a_condition_that_holds_now_and_then_is_none(world):
    assert not any(fill_store(world, "#--", 20))


def test_warnings_rank_by_trouble_and_then_by_age_whatever_the_depth(world):
    world.fill(300, "/queue/failing")
    worker = world.consumer("/queue/failing")
    for got in worker.take():
        worker.nack(got, requeue="false")
    for name, depth in ("z", 1), ("a", 50), ("m", 5):
        world.wait(2)
        world.fill(depth, f"/queue/{name}")
    world.wait(15)
    ranked = ["z", "a", "m", "ActiveMQ.DLQ"]
    assert [each.queue for each in world.warnings()] == ranked

    first = world.operations.warnings(limit=2)
    world.operations.delete_queue("a", "alice")
    world.wait(1)
    rest = world.operations.warnings(after=first.next)
    assert [each.queue for each in first.items + rest.items] == ranked
    assert (first.total, rest.total, rest.next) == (4, 3, None)
    assert world.operations.overview().causes == 3
    assert world.operations.warnings(queue="a").items == ()
    with pytest.raises(Invalid, match="not a cursor"):
        world.operations.warnings(after="1_2")


def test_an_ignored_kind_is_not_raised_there(make_world):
    world = make_world("[queue:nightly.>]\nignore_warnings = no-consumer, queue-full")
    world.fill(1, "/queue/nightly.batch")
    world.fill(1)
    world.wait(15)
    assert [each.destination for each in world.warnings()] == [QUEUE]


@pytest.mark.parametrize(
    ("kind", "error"), [("no-consumers", "did you mean no-consumer"), ("busy-broker", "expected")]
)
def test_only_a_destinations_kinds_can_be_ignored(kind, error, tmp_path):
    with pytest.raises(ConfigError, match=error):
        loads(f"[queue:q]\nignore_warnings = {kind}", folder=tmp_path)


def test_new_settings_apply_to_the_checks(world, tmp_path):
    world.fill(1)
    world.wait(3)
    sooner = replace(world.settings, admin=replace(world.settings.admin, warn_after=2))
    world.broker.reconfigure(sooner)
    assert world.repeat(lambda: None, 1) == {"no-consumer"}
    world.broker.reconfigure(loads("[queue:q]\nignore_warnings = no-consumer", folder=tmp_path))
    world.wait(1)
    assert world.warnings() == []


def test_a_round_gives_way_when_its_time_is_up(world, monkeypatch):
    """Each queue is made to take 1 ms, so a slice has room for only a few."""
    for n in range(60):
        world.fill(1, f"/queue/q{n}", persistent="false")
    check, runs = monitor.Monitor._check_queue, [0]

    def slow_check(*arguments):
        world.clock.rightNow += 0.001
        runs[-1] += 1
        return check(*arguments)

    def other_work():
        runs.append(0)
        if sum(runs) < 60:
            world.clock.call_later(0.0005, other_work)

    monkeypatch.setattr(monitor.Monitor, "_check_queue", slow_check)
    world.clock.call_later(0.9, other_work)
    world.wait(1.5)
    assert sum(runs) == 60
    assert max(runs) <= 15
