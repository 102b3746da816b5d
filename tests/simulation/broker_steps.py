"""What time, the store and operators do."""

from contextlib import suppress

from stompbroker.operations import Selection
from stompbroker.operations.errors import NotFound
from tests.simulation import archive, client_steps, scenario
from tests.simulation.audit import CLEARED_WITHIN
from tests.simulation.ledger import GONE, MOVED, RETRIED
from tests.simulation.scenario import SELECTORS

OPERATOR = "operator"
follow = archive.follow


def work(world, random):
    for _ in range(random.choice([1, 2, 3, 5, 12])):
        before = world.last_receipt
        world.rig.move()
        # This is when a receipt that came before its commit would cost a message.
        if world.last_receipt > before and world.profile.has("crashes") and random.random() < 0.1:
            crash(world, random)
    if random.random() < 0.1:
        world.rig.store.database.do_chore()


def settle(world, random):
    world.rig.settle()


def wait(world, random):
    seconds = random.choice([0.02, 0.3, 0.6, 1.1, 2.1, 3.2, 9])
    if seconds < 4 and random.random() < 0.3:
        world.note(f"the broker gets nothing done for {seconds} s")
        world.rig.stall(seconds)
        world.ledger.running_since = world.rig.now
        for copy in world.ledger.copies():
            if copy.aside_until > world.rig.now - seconds:
                copy.aside_until = max(copy.aside_until, world.rig.now + 0.001)
            if copy.firing:
                copy.due_by = None  # a repeat that was missed puts off those after it
    else:
        world.rig.wait(seconds)
    world.read_clocks()


def audit(world, random):
    world.audit()


def spoil_store(world, random):
    world.ledger.store_troubled = True
    rig = world.rig
    change = random.choice([rig.fail_commits, rig.fail_commits, rig.fill_store, rig.heal_store])
    world.note(change.__name__.replace("_", " "))
    change()


def crash(world, random):
    if random.random() < 0.2:
        world.note("the broker is stopped")
        world.archive.send_follower_away()
        for client in world.clients:
            client.left = client.left or "orderly"
        for session in world.rig.door.sessions:
            session.shut_down()
        world.rig.agenda.advance()
        world.audit()
    world.crash()
    world.audit()
    if random.random() < 0.5:
        # This time clients come at once, while the broker is still reading its store.
        world.crash()
        world.ledger.crashed = False


def step_clock(world, random):
    seconds = random.choice([-3600, -60, 5, 60, 3600])
    world.come_to_rest()
    world.note(f"the wall clock steps {seconds} s")
    world.rig.step_wall_clock(seconds)
    world.read_clocks()
    for copy in world.ledger.copies():
        copy.expired_since = None
        if copy.sent.delay and copy.delayed and copy.expires and not copy.seen:
            # A scheduled message's lifetime starts when it fires, by the wall clock of that time.
            copy.expires += min(seconds, 0)
    # The broker looks for a step once a second. If it is killed before that, it never knows.
    world.rig.wait(1.1)


# Operators


def reload(world, random):
    """These settings change how the broker works, and none of its promises."""
    profile = world.profile
    profile.draw_sizes(random)
    world.note(f"a reload: page_size {profile.page_size}, memory_limit {profile.memory_limit}")
    world.rig.reload(profile.settings())


def operate(world, random):
    world.rig.heal_store()
    random.choice([_pause, _pause, _pause, _disconnect, _delete])(world, random)


def _existing(world):
    shown = {info.destination for info in world.rig.operations.queues(limit=1000).items}
    return [
        queue
        for queue in world.ledger.queues.values()
        if queue.address in shown and queue.owner is None
    ]


def _pause(world, random):
    if queues := _existing(world):
        queue = random.choice([queue for queue in queues if queue.paused] or queues)
        queue.paused, queue.undisturbed_since = not queue.paused, world.ledger.tick()
        world.note(f"the operator {'pauses' if queue.paused else 'resumes'} {queue.address}")
        world.rig.operations.set_paused(queue.name, queue.paused, OPERATOR)


def _disconnect(world, random):
    client = world.some_client(random)
    world.note(f"the operator disconnects {client.name}")
    world.rig.operations.disconnect(client.session, OPERATOR)


def _delete(world, random):
    world.audit()
    ledger, referee = world.ledger, world.referee
    queues = [queue for queue in _existing(world) if not queue.address.startswith("/durable/")]
    if not queues or any(copy.sent.delay for copy in ledger.copies()):
        return
    queue = random.choice(queues)
    world.note(f"the operator deletes {queue.address}")
    world.archive.deleted.update(queue.copies)
    for copy in list(queue.copies):
        if copy.delivery is not None:
            copy.delivery.copy = None
        ledger.remove(copy)
    queue.paused, queue.groups, queue.exclusive = False, {}, None
    queue.undisturbed_since = ledger.tick()
    readers = [each for each in referee.subscriptions(queue.address) if each.active]
    for reader in readers:
        if reader.max_rate is None:
            reader.last_delivery.pop(queue.address, None)
    if queue.topics and queue.address != scenario.BOUND:
        shown = {info.destination for info in world.rig.operations.queues(limit=1000).items}
        queue.exists = queue.wanted = bool(readers) or scenario.PATTERN in shown
    world.rig.operations.delete_queue(queue.name, OPERATOR)


def start_job(world, random):
    """A job covers what waits when it starts. What comes back meanwhile may go either way."""
    action = random.choice(["purge", "move", "retry"])
    if world.job_running or action == "retry":
        world.audit()
    ledger = world.ledger
    fate = {"purge": GONE, "move": MOVED, "retry": RETRIED}[action]
    address = {"move": scenario.A1, "retry": scenario.DEAD_LETTERS}.get(action)
    queue = ledger.queues[address or random.choice(world.profile.queues)]
    selector = random.choice([None, None, "color = 'red'", "weight > 6"])
    for copy in queue.copies:
        if not SELECTORS[selector](copy.sent):
            continue
        delivery = copy.delivery
        if delivery and delivery.surely_unsettled and not delivery.client.closing:
            continue
        copy.chances.add(fate)
        if action == "retry" and world.profile.has("drop oldest"):
            # It may be dropped where it arrives, or push others out.
            for each in (copy, *ledger.queues[world.profile.limited].copies):
                each.chances.add(GONE)
        waiting = copy.visible and not delivery and not copy.delayed
        if waiting and action != "retry" and not world.profile.has("failed commits"):
            copy.duty = fate
    world.note(f"the operator starts a {action} of {selector or 'all'} in {queue.address}")
    selection = Selection(all=selector is None, selector=selector)
    target = "parked" if action == "move" else None
    with suppress(NotFound):
        world.rig.operations.start(action, queue.name, selection, OPERATOR, target)
        world.job_running = True


# The end of a run


def drain(world, random):
    """Once everybody has left, one consumer can take all that remains, and nothing is left."""
    for client in world.open_clients():
        client_steps.disconnect(world, random, client)
    world.audit()
    for queue in _existing(world):
        if queue.paused:
            queue.paused = False
            world.rig.operations.set_paused(queue.name, False, OPERATOR)
    client = world.some_client(random)
    for _ in range(60):
        for queue in world.ledger.queues.values():
            if queue.copies and not world.referee.subscriptions(queue.address) and queue.exists:
                destination = queue.address.removeprefix("/durable//")
                client_steps.subscribe(world, random, client, destination, ack="auto")
        world.audit()
        if not world.ledger.copies():
            break
        world.rig.wait(2)
    assert not world.ledger.copies(), f"{world.ledger.copies()[0]} is never delivered"
    client_steps.disconnect(world, random, client)
    world.archive.send_follower_away()
    world.audit()
    if world.profile.has("warnings"):
        world.rig.wait(CLEARED_WITHIN + 1)
        world.audit()
    assert world.rig.operations.overview().memory_used == 0, "memory is counted that nothing holds"
    # Opening a store takes as long as a third of a run.
    if world.profile.has("crashes"):
        world.crash()
        world.audit()
