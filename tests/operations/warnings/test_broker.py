"""Trouble with the broker as a whole."""

from tests.operations.support import assert_cleared


def pass_time(world, seconds):
    """The timers run, and the store does nothing."""
    for _ in range(round(seconds * 10)):
        world.clock.advance(0.1)


def standing(world):
    world.prompt = False
    return {each.kind: each for each in world.warnings()}


def test_memory_at_its_limit(make_world, raised):
    world = make_world("[broker]\nmemory_limit = 1MB\n[queue:q]\nignore_warnings = no-consumer")
    world.fill(300, persistent="false")
    assert world.repeat(lambda: None, 15) == set()
    world.fill(900, persistent="false")
    warning = raised(world, "memory-pressure")
    assert warning.destination is None
    assert "of the 1 MB limit" in warning.summary
    world.run("purge")
    assert_cleared(world, "memory-pressure")


def test_a_commit_that_is_blocked(world):
    world.consumer(ack="auto")
    world.prompt = False
    world.connect().send("/queue/q")
    pass_time(world, 9)
    assert standing(world) == {}
    pass_time(world, 5)
    assert "has been waiting for the store for 1" in standing(world)["slow-store"].summary
    world.prompt = True
    assert_cleared(world, "slow-store")


def test_commits_that_are_each_slow(world):
    world.consumer(ack="auto")
    client = world.connect()
    for commit_takes, expected in (0.2, set()), (1.3, {"slow-store"}):
        seen = set()
        for _ in range(round(20 / commit_takes)):
            world.prompt = False
            client.send("/queue/q")
            pass_time(world, commit_takes)
            seen |= set(standing(world))
            world.settle()
        assert seen == expected


def test_a_thread_that_fills_its_core(world, raised):
    def work(share):
        world.clock.cpu_used += share * 0.25

    assert world.repeat(lambda: work(0.6), 20) == set()
    assert "95% of a processor core" in raised(world, "busy-broker", lambda: work(0.95)).summary
    assert_cleared(world, "busy-broker")
