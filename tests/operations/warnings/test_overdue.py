"""Whatever keeps a message beyond max_wait, a warning stands, and a healthy queue has none."""

import pytest

from stompbroker.config.warning_kinds import DESTINATION_KINDS
from stompbroker.operations import Selection
from stompbroker.operations.statistics import ready_times
from tests.operations.support import QUEUE, ack_some, assert_cleared

# No other kind comes before an hour, so these tests see the symptom alone.
SETTINGS = "[admin]\nwarn_after = 1h\n[topic:>]\nmax_wait = 30s\n[queue:>]\nmax_wait = 30s\n"
ONLY_OVERDUE = "ignore_warnings = " + ", ".join(set(DESTINATION_KINDS) - {"overdue"}) + "\n"
SURE_AFTER = 5


@pytest.fixture
def world(make_world):
    return make_world(SETTINGS + ONLY_OVERDUE)


def overdue(world, step=lambda: None, after=30):
    """The one warning, which must come neither early nor late."""
    assert world.repeat(step, after - 1, every=1) == set()
    world.repeat(step, 1 + SURE_AFTER, every=1)
    (warning,) = world.warnings()
    assert warning.kind == "overdue"
    return warning


@pytest.mark.parametrize("count", [1, 600])
@pytest.mark.parametrize("persistent", ["true", "false"])
def test_a_paused_queue(world, count, persistent):
    worker = world.consumer()
    world.operations.set_paused("q", True, "alice")
    world.fill(count, persistent=persistent)
    sent_at = world.clock.wall()
    warning = overdue(world)
    assert (warning.queue, warning.cause, warning.advice) == ("q", "paused", "Resume the queue.")
    assert warning.since == pytest.approx(sent_at, abs=0.01)
    why = world.operations.why("q", warning.message_id, warning.message_key)
    assert why.message.headers["n"] == "0"
    world.operations.set_paused("q", False, "alice")
    worker.drain()
    assert_cleared(world, "overdue")


def test_a_low_priority_that_never_gets_its_turn(make_world):
    world = make_world(SETTINGS + "prioritized = yes")
    world.fill(300, priority=9)
    worker = world.consumer(prefetch=1)
    world.fill(1, priority=0)

    def step():
        world.fill(20, priority=9)
        for _ in range(20):
            ack_some(worker)

    warning = overdue(world, step)
    assert warning.cause == "outranked"
    found = world.operations.message("q", warning.message_id, warning.message_key)
    assert found.message.headers["priority"] == "0"


def test_a_message_that_a_working_consumer_has_skipped(world):
    worker = world.consumer()
    world.fill(1)
    (skipped,) = worker.take()

    def step():
        world.fill(3)
        worker.drain()

    warning = overdue(world, step)
    assert (warning.cause, warning.consumer) == ("held", worker.id)
    assert warning.message_id == skipped.headers["message-id"]
    worker.ack(skipped)
    world.repeat(step, 2, every=1)
    assert world.warnings() == []


@pytest.mark.parametrize("unsubscribes", [False, True])
def test_an_ack_in_a_transaction_that_stays_open(world, unsubscribes):
    worker = world.consumer()
    world.fill(1)
    worker.begin()
    worker.ack(worker.take()[0], transaction="t")
    if unsubscribes:
        worker.unsubscribe(worker.subscription)
    assert overdue(world).cause == "transaction"
    worker.commit()
    assert_cleared(world, "overdue")


def test_a_group_that_waits_for_a_retry(make_world):
    world = make_world(SETTINGS + "retry_delays = 1h")
    world.fill(3, JMSXGroupID="g")
    worker = world.consumer(prefetch=1)
    worker.nack(worker.take()[0])
    warning = overdue(world)
    assert warning.cause == "group-waiting"
    assert "'g'" in warning.summary


def test_a_message_that_nobody_selects_behind_a_flowing_backlog(world):
    world.fill(300, color="blue")
    world.fill(1, color="red")
    worker = world.consumer(prefetch=20, selector="color = 'blue'")

    def step():
        world.fill(20, color="blue")
        ack_some(worker, 20)

    assert overdue(world, step).cause == "unmatched"


def test_a_puller_that_has_stopped_pulling(world):
    puller = world.consumer(prefetch=0)
    puller.pull(puller.subscription, timeout=0)
    world.fill(2)
    warning = overdue(world)
    assert (warning.cause, warning.consumer) == ("refused", puller.id)
    assert "only while it pulls" in warning.summary


def test_a_durable_subscriber_that_stays_away(world):
    client = world.connect({"client-id": "app"})
    client.subscribe("/topic/t", {"activemq.subscriptionName": "s"})
    client.close()
    world.fill(2, "/topic/t")
    warning = overdue(world)
    assert (warning.queue, warning.cause) == ("durable,app/s", "subscriber-away")


def test_returning_a_message_does_not_restart_its_wait(world):
    world.fill(1)
    assert overdue(world, lambda: world.consumer().close()).cause == "no-consumer"


@pytest.mark.parametrize("count", [1, 600])
def test_a_restart_does_not_restart_the_wait(world, count):
    world.fill(count)
    world.wait(20)
    world.restart()
    since = overdue(world, after=10).since
    world.restart()
    world.wait(SURE_AFTER)
    assert [each.since for each in world.warnings()] == [pytest.approx(since, abs=0.01)]


@pytest.mark.parametrize("step", [-86400, 86400])
def test_a_step_of_the_wall_clock_changes_nothing(world, step):
    world.fill(1)
    world.wait(2)
    world.clock.step(step)
    overdue(world, after=28)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("headers", [{}, {"JMSXGroupID": "g"}])
def test_a_retrys_delay_is_no_wait(make_world, headers, restart):
    world = make_world(SETTINGS + ONLY_OVERDUE + "retry_delays = 100s")
    world.fill(1, QUEUE, headers)
    world.fill(1, AMQ_SCHEDULED_DELAY=500_000)
    worker = world.consumer()
    worker.nack(worker.take()[0])
    worker.close()
    assert world.repeat(lambda: None, 101, every=1) == set()
    if restart:
        world.restart()
    overdue(world, after=29)


def test_a_moved_message_starts_its_wait_again(world):
    world.fill(1, "/queue/from")
    world.fill(1)
    world.wait(25)
    world.run("move", queue="from", to="q")
    world.run("purge", Selection(ids=(world.messages()[0].id,)))
    overdue(world)


def test_a_busy_queue_says_when_it_will_have_drained(world):
    world.fill(1000)
    worker = world.consumer(prefetch=12)

    def step():
        world.fill(2)
        ack_some(worker, 12)

    warning = overdue(world, step)
    assert warning.cause == "busy"
    assert "2 a second come in and 12 go out" in warning.summary
    assert "will have drained in about 65 s" in warning.summary
    world.repeat(step, 10, every=1)
    assert [each.since for each in world.warnings()] == [warning.since]
    worker.drain()
    assert_cleared(world, "overdue")


def test_a_queue_that_grows_says_that_it_will_not_drain(world):
    world.fill(200)
    worker = world.consumer(prefetch=1)

    def step():
        world.fill(3)
        ack_some(worker)

    assert "will not drain" in overdue(world, step).summary


def test_a_queue_that_is_never_empty_but_keeps_moving_is_healthy_and_seldom_read(world):
    world.fill(500)
    worker = world.consumer(prefetch=25)

    def step():
        world.fill(25)
        ack_some(worker, 25)

    assert world.repeat(step, 100, every=1) == set()
    assert world.operations._caller.target.scans.examined < 200


def test_an_overdue_queue_that_stands_still_is_read_once(world):
    world.fill(600)
    overdue(world)
    before = world.store.scans
    world.wait(60)
    assert world.store.scans == before


def test_an_empty_max_wait_is_for_ever(make_world):
    world = make_world("[queue:q]\nmax_wait =\nignore_warnings = no-consumer")
    world.fill(1)
    assert world.repeat(lambda: None, 600, every=60) == set()


def test_a_known_cause_stands_in_its_place_and_comes_no_later(make_world, caplog):
    world = make_world(SETTINGS)
    world.fill(1)
    assert world.repeat(lambda: None, 29) == set()
    assert world.repeat(lambda: None, SURE_AFTER) == {"no-consumer"}
    assert "overdue on" not in caplog.text
    # When that cause ends and the message still waits, the queue is not left without a warning.
    world.operations.set_paused("q", True, "alice")
    world.consumer()
    for _ in range(8):
        world.wait(0.5)
        assert len(world.warnings()) == 1
    assert world.warnings()[0].cause == "paused"


def test_a_long_max_wait_keeps_its_precision(make_world, monkeypatch):
    monkeypatch.setattr(ready_times, "MOST_MARKS", 400)
    world = make_world("[queue:q]\nmax_wait = 1000s\nignore_warnings = no-consumer")
    world.wait(300.5)
    world.fill(1)
    world.wait(990)
    overdue(world, after=10)


def test_the_warning_stands_without_a_gap_while_the_queue_is_read_again(world):
    """The queue is first read for an earlier message, when these are not yet overdue."""
    world.fill(1)
    world.wait(1.5)
    world.fill(600)
    world.run("purge", Selection(ids=(world.messages()[0].id,)))
    overdue(world)
    world.run("purge", Selection(selector="n = 599"))
    for _ in range(8):
        world.wait(0.5)
        assert len(world.warnings()) == 1


def test_a_queue_that_is_overdue_now_and_then_is_healthy_in_between(world):
    worker = world.consumer()
    for _ in range(3):
        world.fill(1)
        sent_at = world.clock.wall()
        assert overdue(world).since == pytest.approx(sent_at, abs=0.01)
        worker.drain()
        assert_cleared(world, "overdue")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("headers", [{}, {"JMSXGroupID": "g"}])
@pytest.mark.parametrize(("by_policy", "by_header"), [(3600, 2), (1, 100)])
def test_a_nacks_own_delay_counts_in_place_of_the_policys(
    make_world, headers, restart, by_policy, by_header
):
    world = make_world(SETTINGS + ONLY_OVERDUE + f"retry_delays = {by_policy}s")
    world.fill(1, QUEUE, headers)
    worker = world.consumer()
    world.wait(20)
    worker.nack(worker.take()[0], **{"stompbroker.delay": by_header * 1000})
    assert world.repeat(lambda: None, by_header + 10, every=1) == set()
    if restart:
        world.restart()
    overdue(world, after=20)
