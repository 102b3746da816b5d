"""Transactions, together with limits and timeouts."""

import pytest

from stompbroker.core.errors import Full
from tests.core.support import DLQ, Q, consumer, contents, fill, take_one


def answer_and_send(worker, answer, bodies, destination=Q, **more):
    worker.begin()
    for got in worker.take():
        answer(got, transaction="t", **more)
    for body in bodies:
        worker.send(destination, body, transaction="t")
    worker.commit()


class TestAtMaxLength:
    @pytest.fixture
    def world(self, make_world):
        world = make_world("[queue:>]\nmax_length = 2")
        fill(world, Q, "ab")
        return world

    @pytest.mark.parametrize("bodies", ["c", "cd"])
    def test_acks_make_room_for_sends(self, world, bodies):
        worker = consumer(world)
        answer_and_send(worker, worker.ack, bodies)
        world.crash()
        assert contents(world, Q) == list(bodies)

    def test_a_cumulative_ack_makes_room_for_all_that_it_covers(self, world):
        worker = consumer(world, ack="client")
        del worker.inbox[0]
        answer_and_send(worker, worker.ack, "cd")
        assert worker.texts() == ["c", "d"]

    def test_a_dead_letter_makes_room(self, world):
        worker = consumer(world)
        answer_and_send(worker, worker.nack, "cd", requeue="false")
        assert (worker.texts(), contents(world, DLQ)) == (["c", "d"], ["a", "b"])

    @pytest.mark.parametrize(("answer", "bodies"), [("ack", "cde"), ("nack", "c")])
    def test_more_than_was_freed_is_refused_whole(self, world, answer, bodies):
        worker = consumer(world)
        with pytest.raises(Full, match="max_length is 2"):
            answer_and_send(worker, getattr(worker, answer), bodies)
        worker.close()
        assert contents(world, Q) == ["a", "b"]

    def test_room_in_one_queue_is_none_in_another(self, world):
        fill(world, "/queue/other", "xy")
        worker = consumer(world)
        with pytest.raises(Full, match="/queue/other"):
            answer_and_send(worker, worker.ack, "c", "/queue/other")

    def test_an_uncommitted_ack_makes_no_room_for_others(self, world):
        worker = consumer(world)
        worker.begin()
        worker.ack(worker.take()[0], transaction="t")
        with pytest.raises(Full):
            fill(world, Q, "c")

    def test_acks_make_room_for_a_virtual_topics_copy(self, world):
        worker = consumer(world, "/queue/Consumer.A.VirtualTopic.v")
        fill(world, "/topic/VirtualTopic.v", "ab")
        answer_and_send(worker, worker.ack, "cd", "/topic/VirtualTopic.v")
        assert worker.texts() == ["c", "d"]


class TestInAFullStore:
    @pytest.fixture
    def worker(self, world):
        fill(world, Q, ["a" * 5000, "b" * 5000])
        world.store.room = 0
        return consumer(world)

    def test_acks_make_room_for_sends(self, world, worker):
        answer_and_send(worker, worker.ack, ["c" * 9000], "/queue/out")
        world.crash()
        assert (contents(world, Q), contents(world, "/queue/out")) == ([], ["c" * 9000])

    def test_more_than_was_freed_is_refused_whole(self, world, worker):
        with pytest.raises(Full, match="max_size"):
            answer_and_send(worker, worker.ack, ["c" * 12_000], "/queue/out")
        world.crash()
        assert (len(contents(world, Q)), contents(world, "/queue/out")) == (2, [])


class TestAckTimeout:
    @pytest.fixture
    def world(self, make_world):
        return make_world("[queue:q]\nack_timeout = 10s")

    @pytest.fixture
    def worker(self, world):
        """It acknowledges its message in a transaction, 5 s after it came."""
        fill(world, Q, "a")
        worker = consumer(world)
        world.wait(5)
        worker.begin()
        worker.ack(take_one(worker, "a"), transaction="t")
        return worker

    @pytest.mark.parametrize("then", ["hang", "unsubscribe", "abort"])
    def test_runs_until_the_commit(self, world, worker, then):
        if then == "unsubscribe":
            worker.unsubscribe(worker.subscription)
        elif then == "abort":
            worker.abort()
        world.wait(9.9)
        assert worker.error is None
        world.wait(0.2)
        assert "ack_timeout" in worker.error
        assert contents(world, Q) == ["a"]

    def test_ends_with_the_commit(self, world, worker):
        world.wait(9.9)
        worker.commit()
        world.wait(60)
        assert (worker.error, world.queue(Q).depth) == (None, 0)
