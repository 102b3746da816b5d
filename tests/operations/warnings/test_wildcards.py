"""The consumers of a wildcard are one cause, however many queues they trouble."""

import pytest

from tests.operations.support import ack_some

WILDCARD = "/queue/w.>"


def spread(world, count=3, each=2, prefix="/queue/w.", **headers):
    for n in range(count):
        world.fill(each, f"{prefix}{n}", **headers)


def work_and_die(world, destination=WILDCARD):
    worker = world.consumer(destination)
    world.wait(2)
    worker.close()


def causes(world):
    """Each one's kind, wildcard and number of queues."""
    found = [each for each in world.warnings() if each.part_of is None]
    assert world.operations.overview().causes == len(found)
    return [(each.kind, each.wildcard, each.wildcard_queues) for each in found]


def test_a_dead_worker_is_one_cause_also_for_queues_made_since(world):
    world.fill(1, "/queue/w.old")
    work_and_die(world)
    spread(world)
    world.fill(1, "/queue/other")
    world.wait(15)
    assert causes(world) == [("no-consumer", WILDCARD, 4), ("no-consumer", None, 1)]
    (own,) = world.operations.warnings(queue="w.2").items
    assert own.part_of is None
    assert "the consumers of /queue/w.> have all gone" in own.summary

    world.consumer("/queue/w.old")
    world.operations.delete_queue("other", "alice")
    world.wait(2)
    assert causes(world) == [("no-consumer", WILDCARD, 3)]
    world.consumer(WILDCARD, ack="auto")
    world.wait(2)
    assert causes(world) == []


def test_a_cause_with_many_queues_hides_no_other(world):
    work_and_die(world)
    spread(world, 60)
    world.wait(3)
    world.fill(1, "/queue/other")
    world.wait(20)
    first = world.operations.causes(limit=1)
    assert [each.queue for each in first.items] == [f"w.{n}" for n in range(6)]
    assert (first.total, first.items[0].wildcard_queues) == (2, 60)
    last = world.operations.causes(limit=1, after=first.next)
    assert ([each.queue for each in last.items], last.next) == (["other"], None)
    page = world.operations.warnings(limit=40)
    assert len(world.operations.warnings(after=page.next).items) == 21


def test_a_wildcard_that_left_long_ago_is_not_blamed_for_a_queues_own_workers(world):
    work_and_die(world, "/queue/>")
    work_and_die(world, "/queue/w.0")
    work_and_die(world, "/queue/w.1")
    spread(world, 2)
    world.wait(15)
    assert causes(world) == [("no-consumer", None, 1)] * 2


def test_a_virtual_topics_wildcard_is_remembered_over_a_restart(world):
    wildcard = "/queue/Consumer.A.VirtualTopic.>"
    work_and_die(world, wildcard)
    spread(world, prefix="/topic/VirtualTopic.", persistent="true")
    world.restart()
    world.wait(15)
    assert causes(world) == [("no-consumer", wildcard, 3)]


def test_queues_that_wait_for_a_stalled_worker_are_its_part(make_world):
    world = make_world("[queue:>]\nmax_wait = 20s")
    worker = world.consumer(WILDCARD, prefetch=3)
    spread(world)
    world.wait(30)
    assert causes(world) == [("stalled-consumer", WILDCARD, 3)]
    assert [each.kind for each in world.warnings()] == ["stalled-consumer", "overdue", "overdue"]
    world.repeat(lambda: ack_some(worker), 10)
    assert causes(world) == []


@pytest.mark.parametrize(
    ("selector", "kind"), [("tier = 'gold'", "starved-selector"), ("n = 0", "unmatched-messages")]
)
def test_a_selector_that_leaves_messages_in_every_queue(world, selector, kind):
    world.consumer(WILDCARD, selector=selector, ack="auto")
    spread(world, tier="Gold")
    world.wait(25)
    assert causes(world) == [(kind, WILDCARD, 3)]


def test_two_wildcards_are_two_causes(world):
    for name in "vw":
        work_and_die(world, f"/queue/{name}.*")
        spread(world, prefix=f"/queue/{name}.")
    world.wait(15)
    assert causes(world) == [("no-consumer", f"/queue/{name}.*", 3) for name in "vw"]
