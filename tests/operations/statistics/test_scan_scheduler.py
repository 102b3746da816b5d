def scans_over(world, seconds, step=lambda: None):
    before = world.store.scans
    world.repeat(step, seconds)
    return world.store.scans - before


def test_a_backlog_that_everyone_selects_is_never_scanned(world):
    world.fill(2000)
    world.consumer(prefetch=1)
    assert scans_over(world, 30, lambda: world.operations.queue("q")) == 0


def test_a_backlog_that_does_not_change_is_scanned_once(world):
    world.fill(2000, color="red")
    world.consumer(selector="color = 'blue'")
    assert scans_over(world, 5) > 0
    assert scans_over(world, 60, lambda: world.operations.queue("q")) == 0


def test_scans_slow_down_while_clients_are_busy(world):
    world.fill(6000, color="red")
    world.consumer(selector="color = 'blue'")

    def tick():
        world.broker.context.received += 100

    before = world.store.scans
    world.repeat(tick, 4, every=0.01)
    assert 0 < (world.store.scans - before) * 250 < 4000
