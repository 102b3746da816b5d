"""A suspect message is delivered alone, and one that met a full queue sits out a second."""

import pytest

from stompbroker.core.delivery.message import SMALL_BODY
from tests.core.support import DLQ, Q, consumer, contents, fill, take_one

OTHER = "/queue/other"


def end(world, client, ending):
    client.connection.input_ended(ending)
    world.settle()


def work_until_empty(world, destination, after_a_loss=lambda: None, order=list, **options):
    """Workers handle what they hold, in some `order`, and die on `poison`."""
    handled = []
    for losses in range(30):
        worker = consumer(world, destination, **options)
        while (batch := worker.take()) and not worker.connection.closed:
            for got in order(batch):
                if got.text.startswith("poison"):
                    worker.close(crashed=True)
                    break
                handled.append(got.text.strip())
                worker.ack(got)
        if not worker.connection.closed:
            return handled, losses
        after_a_loss()
    raise AssertionError("the workers never stop dying")


@pytest.mark.parametrize("max_crashes", [1, 2, 10])
@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("destination", [Q, "/queue/*", f"{OTHER},{Q}"])
def test_only_the_guilty_message_is_dead_lettered(make_world, destination, order, max_crashes):
    world = make_world(f"[queue:q]\nmax_crashes = {max_crashes}")
    fill(world, Q, ["a", "poison", "b"])
    handled, losses = work_until_empty(world, destination, order=order)
    assert (sorted(handled), contents(world, DLQ)) == (["a", "b"], ["poison"])
    assert losses == max(2, max_crashes)


@pytest.mark.parametrize("size", [1, SMALL_BODY + 1])
def test_suspicion_survives_a_restart(make_world, size):
    world = make_world("[queue:q]\nmax_crashes = 3")
    fill(world, Q, ["innocent".ljust(size), "poison".ljust(size)])
    assert work_until_empty(world, Q, world.restart, order=reversed) == (["innocent"], 3)
    assert contents(world, DLQ) == ["poison".ljust(size)]


def test_a_durable_subscription_takes_its_limit_from_the_topic(make_world):
    world, durable = make_world("[topic:t]\nmax_crashes = 2"), {"activemq.subscriptionName": "d"}
    consumer(world, "/topic/t", durable).close()
    fill(world, "/topic/t", ["innocent", "poison"])
    assert work_until_empty(world, "/topic/t", order=reversed, **durable) == (["innocent"], 2)


def test_a_group_stays_in_order_around_its_poison(make_world):
    world = make_world("[queue:q]\nmax_crashes = 3")
    fill(world, Q, ["0", "poison", "1", "2"], JMSXGroupID="g")
    assert work_until_empty(world, Q) == (["0", "1", "2"], 3)


class TestIsolation:
    @pytest.fixture
    def world(self, make_world):
        return make_world("[queue:q]\nmax_crashes = 2")

    @pytest.fixture(params=[Q, "/queue/*"])
    def chosen(self, request, world):
        """It holds `held`, and has been chosen for `suspect`, of group g."""
        victim = consumer(world, prefetch=1)
        fill(world, Q, ["suspect"], JMSXGroupID="g")
        chosen = consumer(world, request.param)
        fill(world, Q, ["held"])
        victim.close(crashed=True)
        chosen.held = take_one(chosen, "held")
        return chosen

    def test_the_connection_gets_nothing_else_before_or_beside_it(self, world, chosen):
        chosen.subscribe(Q)
        fill(world, Q, ["later"])
        assert chosen.inbox == []
        chosen.ack(chosen.held)
        chosen.ack(take_one(chosen, "suspect"))
        assert chosen.texts() == ["later"]

    def test_its_other_queues_flow(self, world, chosen):
        chosen.subscribe(OTHER)
        fill(world, OTHER, "a")
        take_one(chosen, "a")
        chosen.ack(chosen.held)
        fill(world, OTHER, "b")
        assert chosen.texts() == ["suspect", "b"]
        chosen.close(crashed=True)
        assert (contents(world, DLQ), contents(world, OTHER)) == (["suspect"], ["a", "b"])

    def test_other_connections_get_all_but_its_group(self, world, chosen):
        other = consumer(world)
        fill(world, Q, ["same group"], JMSXGroupID="g")
        fill(world, Q, ["other group"], JMSXGroupID="h")
        fill(world, Q, ["no group"])
        assert other.texts() == ["other group", "no group"]
        chosen.ack(chosen.held)
        assert (chosen.drain(), other.inbox) == (["suspect", "same group"], [])

    def test_an_ack_in_a_transaction_counts_from_its_commit(self, world, chosen):
        fill(world, Q, ["later"])
        got = chosen.held
        for expected in ("suspect", "later"):
            chosen.begin()
            chosen.ack(got, transaction="t")
            assert chosen.inbox == []
            chosen.commit()
            got = take_one(chosen, expected)

    def test_a_nack_ends_it(self, world, chosen):
        fill(world, Q, ["later"])
        chosen.ack(chosen.held)
        chosen.nack(take_one(chosen, "suspect"))
        assert chosen.drain() == ["later"]
        world.wait(60)
        assert chosen.drain() == ["suspect"]

    @pytest.mark.parametrize("delivered", [False, True])
    @pytest.mark.parametrize("how", ["unsubscribe", "close"])
    def test_it_passes_to_another_when_the_chosen_one_leaves(self, world, chosen, how, delivered):
        other = consumer(world)
        if delivered:
            chosen.ack(chosen.held)
        chosen.close() if how == "close" else chosen.unsubscribe(chosen.subscription)
        take_one(other, "suspect")
        other.close(crashed=True)
        assert contents(world, DLQ) == ["suspect"]

    def test_a_loss_while_it_waits_does_not_count_against_it(self, world, chosen):
        chosen.close(crashed=True)
        assert (contents(world, DLQ), contents(world, Q)) == ([], ["suspect", "held"])

    def test_a_pause_holds_it_back(self, world, chosen):
        world.queue(Q).set_paused(True)
        chosen.ack(chosen.held)
        assert chosen.inbox == []
        world.queue(Q).set_paused(False)
        world.settle()
        assert chosen.texts() == ["suspect"]

    def test_deleting_the_queue_ends_it(self, world, chosen):
        world.broker.directory.delete(world.queue(Q))
        fill(world, Q, ["new"])
        chosen.ack(chosen.held)
        assert chosen.texts() == ["new"]

    def test_an_exclusive_consumer_takes_it_over(self, world, chosen):
        assert consumer(world, Q, {"activemq.exclusive": "true"}).texts() == ["suspect"]

    def test_its_expiry_ends_the_wait(self, world):
        victim = consumer(world, prefetch=1)
        fill(world, Q, ["suspect"], expires=int(world.clock.wall() + 5) * 1000)
        chosen = consumer(world)
        fill(world, Q, ["held"])
        victim.close(crashed=True)
        fill(world, Q, ["later"])
        world.wait(7)
        assert chosen.texts() == ["held", "later"]

    @pytest.mark.parametrize("timeout", [0, 5000])
    def test_a_pull_ends_before_a_suspect_and_after_it(self, world, timeout):
        fill(world, Q, ["first"], kind="plain")
        fill(world, Q, ["suspect"], kind="odd")
        fill(world, Q, ["last"], kind="plain")
        consumer(world, selector="kind = 'odd'").close(crashed=True)
        puller = consumer(world, prefetch=0)
        for expected in ("first", "suspect", "last"):
            puller.pull(puller.subscription, count=10, timeout=timeout)
            puller.ack(take_one(puller, expected))
        assert [mark["pull-count"] for mark in puller.marks] == ["1", "1", "1"]

    def test_nothing_is_isolated_in_a_dead_letter_queue(self, make_world):
        world = make_world("[queue:>]\nmax_crashes = 1")
        fill(world, DLQ, "ab")
        for _ in range(3):
            reader = consumer(world, DLQ)
            assert reader.texts() == ["a", "b"]
            reader.close(crashed=True)


class TestCooldown:
    @pytest.fixture
    def world(self, make_world):
        return make_world("[queue:q]\nmax_crashes = 1")

    def test_the_oldest_sits_out_a_second_and_is_not_counted(self, world):
        fill(world, Q, "abc")
        for _ in range(3):
            end(world, consumer(world), "full")
            worker = consumer(world)
            world.wait(0.9)
            assert worker.texts() == ["b", "c"]
            world.wait(0.2)
            assert worker.texts() == ["a"]
            worker.close()

    def test_its_group_waits_with_it(self, world):
        fill(world, Q, "ab", JMSXGroupID="g")
        fill(world, Q, "c")
        end(world, consumer(world), "full")
        worker = consumer(world)
        assert worker.texts() == ["c"]
        world.wait(1.1)
        assert worker.texts() == ["a", "b"]

    @pytest.mark.parametrize("persistent", ["true", "false"])
    def test_it_goes_back_to_its_place(self, world, persistent):
        fill(world, Q, "abc", persistent=persistent)
        end(world, consumer(world, prefetch=1), "full")
        world.wait(1.1)
        assert contents(world, Q) == ["a", "b", "c"]

    def test_its_queue_may_be_deleted_meanwhile(self, world):
        fill(world, Q, "a")
        end(world, consumer(world), "full")
        worker = consumer(world)
        world.broker.directory.delete(world.queue(Q))
        world.wait(2)
        assert (worker.inbox, world.broker.memory.used) == ([], 0)
