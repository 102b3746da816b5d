"""Work on many messages or subscriptions is cut into steps, and keeps its promises meanwhile."""

import pytest

from stompbroker.core.delivery.pull import Pull

Q, MANY = "/queue/q", 100


@pytest.fixture
def slices(world, monkeypatch):
    """Calling it starts long work and cuts it at every step. Returns a reading for each slice."""

    def run(start, read):
        agenda, readings = world.broker.agenda, []
        with monkeypatch.context() as patch:
            patch.setattr(agenda, "out_of_time", lambda: True)
            begin_slice = agenda._begin_slice
            patch.setattr(agenda, "_begin_slice", lambda: (readings.append(read()), begin_slice()))
            start()
            world.settle()
        world.settle()
        return [*readings, read()]

    return run


def test_a_deleted_queues_messages_are_freed_in_steps(world, slices):
    client, memory = world.connect(), world.broker.memory
    for _ in range(MANY):
        client.send(Q, persistent="false")
    client.subscribe(Q, prefetch=10)
    client.subscribe(Q, prefetch=0)
    queue = world.queue(Q)
    used = slices(lambda: world.broker.directory.delete(queue), lambda: memory.used)
    assert len(set(used)) > MANY // 2
    assert memory.used == memory.in_flight == 0


def test_many_consumers_get_a_new_limit_in_steps_and_none_is_served_by_the_old(world, slices):
    client = world.connect()
    consumers = [client.subscribe(Q) for _ in range(MANY)]

    def limit_and_send():
        world.queue(Q).set_max_prefetch(1)
        for _ in range(3 * MANY):
            client.request("SEND", {"destination": Q, "persistent": "false"})

    limited = slices(limit_and_send, lambda: sum(each.prefetch == 1 for each in consumers))
    assert len(set(limited)) > MANY // 2
    assert [len(each.held) for each in consumers] == [1] * MANY


def test_many_subscriptions_stop_in_steps_and_their_messages_keep_their_order(world, slices):
    leaver, heir = world.connect(), world.connect()
    consumers = [leaver.subscribe(Q, prefetch=1) for _ in range(MANY)]
    for number in range(MANY):
        heir.send(Q, str(number), persistent="false")
    heir.subscribe(Q)
    stopped = slices(leaver.close, lambda: sum(each.closed for each in consumers))
    assert len(set(stopped)) > MANY // 2
    assert heir.texts() == [str(number) for number in range(MANY)]


def test_a_pull_behind_a_full_socket_costs_other_clients_nothing(world, monkeypatch):
    puller, other = world.connect(), world.connect()
    subscription = puller.subscribe(Q, prefetch=0)
    other.send(Q, "waiting")
    puller.connection.backed_up = True
    puller.pull(subscription, count=2, timeout=0)
    with monkeypatch.context() as patch:
        patch.setattr(Pull, "serve", lambda pull: pytest.fail("it was looked at again"))
        other.send("/queue/other")
    assert not puller.marks
    other.subscribe(Q)
    puller.connection.socket_drained()
    world.settle()
    assert other.texts() == ["waiting"]
    assert puller.marks == [{"pull": "end", "pull-count": "0"}]
