"""What RabbitMQ's headers ask of a queue, a message or a subscription."""

import pytest

from stompbroker.core.errors import Full, Refused
from tests.core.dialects.support import RABBITMQ, login, user
from tests.core.support import DLQ, Q, consumer, contents, fill, take_one

TO_GRAVE = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "grave"}
SETTINGS = RABBITMQ + "[topic:log.>]\nretain = 1h\n[queue:capped]\nmax_length = 2\n"


@pytest.fixture
def world(make_world):
    return make_world(SETTINGS)


def declare(world, headers, destination=Q):
    """What follows also shows that the declaration lasts."""
    consumer(world, destination, headers).close()
    world.restart()


@pytest.mark.parametrize("transaction", ["", "t"])
def test_a_nack_requeues_at_once_in_place_and_without_end(world, transaction):
    fill(world, Q, "ab")
    worker = consumer(world, prefetch=0)
    for requeue in [True] * 10 + [False]:
        worker.pull(worker.subscription)
        worker.begin()
        worker.nack(take_one(worker, "a"), requeue=requeue, transaction=transaction)
        worker.commit()
    assert contents(world, Q) == ["b"]
    assert DLQ not in world.broker.directory.queues


def test_an_ack_that_follows_its_own_nack_does_not_settle_the_redelivery(world):
    fill(world, Q, "a")
    worker = consumer(world)
    worker.nack(first := take_one(worker, "a"))
    take_one(worker, "a")
    worker.ack(first)
    worker.close()
    assert contents(world, Q) == ["a"]


def test_a_dead_letter_queue_in_the_settings_takes_what_is_rejected(make_world):
    world = make_world(RABBITMQ + "[queue:q]\ndead_letter_queue = DLQ.{queue}")
    fill(world, Q, "a")
    worker = consumer(world)
    worker.nack(take_one(worker, "a"), requeue=False)
    assert contents(world, "/queue/DLQ.q") == ["a"]


@pytest.mark.parametrize("persistent", ["true", "false"])
@pytest.mark.parametrize("death", ["rejected", "expired", "maxlen"])
@pytest.mark.parametrize(
    ("route", "target", "shown"),
    [
        (TO_GRAVE, "/queue/grave", "/queue/grave"),
        ({"x-dead-letter-exchange": "dead"}, "/queue/morgue", "/exchange/dead/q"),
    ],
)
def test_a_dead_letter_follows_the_exchange(world, persistent, death, route, target, shown):
    declare(world, {**route, "x-max-length": 1})
    body = "a" * 40_000
    fill(world, Q, [body], persistent=persistent, expiration=5000)
    if death == "rejected":
        worker = consumer(world)
        worker.nack(take_one(worker, body), requeue=False)
    elif death == "maxlen":
        fill(world, Q, "b")
    world.wait(20)
    headers = take_one(consumer(world, target), body).headers
    facts = [headers[f"x-first-death-{name}"] for name in ("queue", "reason", "exchange")]
    assert (facts, headers["destination"]) == (["q", death, ""], shown)
    assert "expiration" not in headers


def test_an_application_builds_its_own_retry_from_two_queues(world):
    declare(world, TO_GRAVE)
    back = {**TO_GRAVE, "x-dead-letter-routing-key": "q", "x-message-ttl": 3000}
    declare(world, back, "/queue/grave")
    fill(world, Q, "a")
    worker = consumer(world)
    for _ in range(3):
        worker.nack(got := take_one(worker, "a"), requeue=False)
        world.wait(2)
        assert not worker.inbox
        world.wait(2)
    deaths = got.headers["x-first-death-reason"], got.headers["x-last-death-reason"]
    assert deaths == ("rejected", "expired")


@pytest.mark.parametrize("limit", [{"x-max-length": 0}, {"x-message-ttl": 10}])
@pytest.mark.parametrize("exchange", ["", "dead"])
def test_a_circle_with_no_rejection_ends(world, limit, exchange):
    route = {"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": "morgue"}
    declare(world, route | limit, "/queue/morgue")
    fill(world, "/queue/morgue", "a")
    world.wait(5)
    assert sum(queue.length for queue in world.broker.directory.queues.values()) == 0


def test_the_shorter_lifetime_holds_and_an_expired_message_is_dropped(world):
    declare(world, {"x-message-ttl": 5000})
    for lifetime in 1000, 60_000:
        fill(world, Q, "a", expiration=lifetime, persistent="true")
    for left in 1, 0:
        world.wait(3)
        assert world.queue(Q).depth == left
    assert DLQ not in world.broker.directory.queues


@pytest.mark.parametrize("limit", ["x-max-length", "x-max-length-bytes"])
def test_overflow_drops_the_oldest_unless_it_is_to_refuse(world, limit):
    declare(world, {limit: 2})
    fill(world, Q, "abc")
    assert contents(world, Q) == ["b", "c"]
    with pytest.raises(Full):
        fill(world, "/queue/r", "abc", **{limit: 2, "x-overflow": "reject-publish"})
    assert contents(world, "/queue/r") == ["a", "b"]


def test_a_client_cannot_lift_a_limit_of_the_settings(world):
    fill(world, "/queue/capped", "abc", **{"x-max-length": 100})
    assert contents(world, "/queue/capped") == ["b", "c"]


def test_priorities_start_at_zero_and_end_at_the_maximum(world):
    declare(world, {"x-max-priority": 3})
    fill(world, Q, ["none"])
    for priority in "1", "3", "7":
        fill(world, Q, [priority], priority=priority)
    assert contents(world, Q) == ["3", "7", "1", "none"]


def test_x_expires_deletes_an_unused_queue(world):
    declare(world, {"x-expires": 5000})
    world.wait(3)
    assert Q in world.broker.directory.queues
    world.wait(5)
    assert Q not in world.broker.directory.queues


def test_an_exclusive_queue_has_one_connection_and_goes_with_it(world):
    owner = consumer(world, exclusive="true")
    with pytest.raises(Refused, match="exclusive"):
        consumer(world)
    owner.close()
    assert Q not in world.broker.directory.queues


def test_arguments_are_fixed_but_a_queue_of_another_dialect_takes_the_first(make_world):
    rights = {"send": "/queue/>", "subscribe": "/queue/>"}
    world = make_world(user("old", **rights) + user("new", dialect="rabbitmq", **rights))
    login(world, "old").send(Q, "a")
    worker = login(world, "new")
    worker.subscribe(Q, TO_GRAVE)
    worker.nack(take_one(worker, "a"), requeue=False)
    assert world.queue("/queue/grave").depth == 1
    for other in {"x-max-length": 5}, {**TO_GRAVE, "x-dead-letter-routing-key": "other"}:
        with pytest.raises(Refused, match=f"{list(other)[-1]} is fixed"):
            worker.send(Q, "b", other)


@pytest.mark.parametrize(
    "headers",
    [
        {"x-overflow": "reject-publish-dlx"},
        {"x-message-ttl": "0"},
        {"x-max-length": "many"},
        {"x-queue-type": "lazy"},
        {"x-queue-type": "stream"},
        {"x-stream-offset": "first"},
        {"x-stream-filter": "a"},
        {"x-dead-letter-exchange": ""},
        {"x-dead-letter-routing-key": "k"},
    ],
    ids=str,
)
def test_a_header_that_cannot_be_honoured_is_named(world, headers):
    with pytest.raises(Refused, match=next(iter(headers))):
        consumer(world, Q, headers)
    assert Q not in world.broker.directory.queues


@pytest.mark.parametrize("destination", ["/topic/log.a", "/topic/log.#.a", "/amq/queue/log.a"])
def test_a_stream_starts_at_any_offset(world, destination):
    def reader(offset):
        return consumer(world, destination, {"x-stream-offset": offset}, ack="auto")

    old = [str(n) for n in range(40)]
    fill(world, "/topic/log.a", old[:30])
    world.wait(10)
    since = int(world.clock.wall())
    fill(world, "/amq/queue/log.a", old[30:])
    fill(world, "/topic/log.b", ["other"])
    first = reader("first")
    saved = int(first.inbox[2].headers["x-stream-offset"])
    starts = {"last": 39, "next": 40, "offset=5": 5, "offset=999": 40, f"offset={saved + 1}": 3}
    starts[f"timestamp={since}"] = 30
    readers = {offset: reader(offset) for offset in starts}
    fill(world, "/topic/log.a", ["live"])
    offsets = [int(got.headers["x-stream-offset"]) for got in first.inbox]
    assert first.texts() == [*old, "live"] and offsets == sorted(set(offsets))
    for offset, start in starts.items():
        assert readers[offset].texts() == [*old[start:], "live"], offset
    assert reader(f"offset={offsets[-1]}").texts() == ["live"]
