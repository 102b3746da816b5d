import pytest

from stompbroker.operations import Invalid, NotFound
from tests.core.harness import START
from tests.operations.support import QUEUE


def every(period):
    return {
        "AMQ_SCHEDULED_DELAY": period,
        "AMQ_SCHEDULED_PERIOD": period,
        "AMQ_SCHEDULED_REPEAT": -1,
    }


def listed(world, **options):
    return world.operations.schedules(**options).items


def test_each_schedule_has_its_destination_next_time_and_rule(make_world):
    world = make_world("[queue:q]\nretry_delays = 1h")
    world.fill(1)
    worker = world.consumer()
    worker.nack(*worker.take())
    world.fill(1, QUEUE, AMQ_SCHEDULED_DELAY=90_000)
    world.fill(1, "/topic/t", AMQ_SCHEDULED_CRON="*/5 * * * *")
    world.fill(1, "/queue/a,/queue/b", every(2000))
    world.wait(3)
    cron, composite, single = listed(world)
    assert (cron.destination, cron.next, cron.cron) == ("/topic/t", START + 300, "*/5 * * * *")
    assert (composite.destination, composite.next) == ("/queue/a,/queue/b", START + 4)
    assert (composite.period, composite.repeat, composite.fired) == (2, -1, 1)
    assert (single.destination, single.next, single.repeat) == (QUEUE, START + 90, 0)
    assert world.messages("a")[0].headers["scheduledJobId"] == composite.id
    assert listed(world, destination="/topic/t") == (cron,)
    assert listed(world, destination="q") == (single,)
    assert listed(world, destination=composite.destination) == (composite,)


@pytest.mark.parametrize("address", [QUEUE, "/queue/a,/queue/b"])
def test_a_schedule_is_found_again_after_it_has_fired(world, address):
    world.fill(1, address, every(1000))
    (old,) = listed(world)
    world.wait(2.5)
    found = world.operations.schedule(old.id, old.queue, old.key)
    assert (found.destination, found.fired) == (address, 2)
    assert world.operations.schedule(old.id) == found


def test_the_next_time_of_a_delay_follows_a_step_of_the_wall_clock(world):
    world.fill(1, AMQ_SCHEDULED_DELAY=90_000)
    world.fill(1, QUEUE, every(60_000))
    listed(world)
    world.clock.step(1000)
    assert [each.next for each in listed(world)] == [START + 1060, START + 1090]
    assert [each.due for each in world.messages()] == [START + 1090, START + 1060]


def test_pages_list_each_schedule_once_while_they_fire(world):
    for address in QUEUE, "/topic/t":
        world.fill(7, address, every(1000))
        world.fill(4, address, AMQ_SCHEDULED_DELAY=3_600_000)
    ids, after = [], None
    while not ids or after:
        page = world.operations.schedules(after=after, limit=3)
        ids, after = ids + [each.id for each in page.items], page.next
        world.wait(1.5)
    assert len(ids) == len(set(ids)) == 22


def test_a_schedule_leaves_the_list_after_its_last_firing(world):
    world.fill(1, QUEUE, every(1000) | {"AMQ_SCHEDULED_REPEAT": 1})
    world.fill(1, AMQ_SCHEDULED_DELAY=3_600_000)
    assert len(listed(world)) == 2
    world.wait(3)
    assert [each.repeat for each in listed(world)] == [0]


def test_a_cancel_ends_every_part_for_good_and_leaves_what_was_made(world, caplog):
    world.fill(1, "/queue/q,/topic/t", every(1000))
    world.fill(1, "/queue/other", every(1000))
    world.wait(2.5)
    cancelled, kept = listed(world)
    assert (
        world.operations.cancel_schedule(cancelled.id, "alice").destination == "/queue/q,/topic/t"
    )
    assert any("'alice' cancelled schedule" in line for line in caplog.messages)
    world.crash()
    world.wait(5)
    assert [each.id for each in listed(world)] == [kept.id]
    assert [each.state for each in world.messages()] == ["ready", "ready"]
    with pytest.raises(NotFound, match="no schedule"):
        world.operations.cancel_schedule(cancelled.id, "alice")


def test_a_schedule_is_listed_and_cancelled_in_the_middle_of_a_firing(world):
    world.fill(1, QUEUE, every(1000))
    (schedule,) = listed(world)

    def begin_firing():
        world.clock.advance(1)
        while not world.queue(QUEUE).pending:
            world.store.work()
            world.store.reply()
        # Reads now overtake the commit, as they may.
        commit = world.store.jobs.pop()
        world.clock.call_later(
            0, lambda: world.clock.call_later(0, world.store.jobs.append, commit)
        )

    begin_firing()
    assert [each.id for each in listed(world)] == [schedule.id]
    begin_firing()
    world.operations.cancel_schedule(schedule.id, "alice")
    world.wait(5)
    assert [each.state for each in world.messages()] == ["ready", "ready"]


@pytest.mark.parametrize("after", ["x", "1.2.3", "g.1"])
def test_a_bad_cursor_is_refused(world, after):
    with pytest.raises(Invalid, match="after"):
        listed(world, after=after)
