"""Where RabbitMQ's destinations lead."""

import random
from dataclasses import replace
from itertools import product

import pytest

from stompbroker.core.errors import Refused
from stompbroker.patterns import KeyPattern, Pattern
from tests.core.dialects.support import NAMED, RABBITMQ, login, user
from tests.core.support import consumer, contents, reconfigure, take_one


@pytest.fixture
def world(make_world):
    return make_world(RABBITMQ)


def publish(world, prefix, *keys):
    sender = world.connect()
    for key in keys:
        sender.send(prefix + key, key)


def slowly_matches(pattern, name):
    if not pattern:
        return not name
    if pattern[0] == "#":
        return any(slowly_matches(pattern[1:], name[cut:]) for cut in range(len(name) + 1))
    return bool(name) and pattern[0] in ("*", name[0]) and slowly_matches(pattern[1:], name[1:])


def test_key_patterns_match_by_their_definition_and_within_their_cover():
    names = [name for length in range(1, 6) for name in product("ab", repeat=length)]
    chance = random.Random(1)
    for _ in range(300):
        parts = chance.choices("ab*#", k=chance.randint(1, 5))
        pattern = KeyPattern(".".join(parts))
        for name in names:
            assert (matches := pattern.matches(".".join(name))) == slowly_matches(parts, name)
            assert not matches or Pattern(pattern.cover).matches(".".join(name))


@pytest.mark.parametrize("ack", ["auto", "client-individual"])
@pytest.mark.parametrize("prefix", ["/topic/", "/exchange/amq.topic/", "/exchange/events/"])
def test_a_hash_matches_anywhere_and_exchanges_stay_apart(world, prefix, ack):
    middle, everything = (consumer(world, prefix + key, ack=ack) for key in ("a.#.z", "#"))
    keys = ["a.z", "a.b.c.z", "a.b", "z", "a.*.z", "a.>.z", "a,b"]
    publish(world, prefix, *keys)
    publish(world, "/exchange/jobs/", "a.z")
    assert middle.texts() == ["a.z", "a.b.c.z", "a.*.z", "a.>.z"]
    shown = prefix.replace("/exchange/amq.topic/", "/topic/")
    assert [got.headers["destination"] for got in everything.take()] == [shown + k for k in keys]


def test_a_direct_exchange_has_no_wildcards_and_a_fanout_ignores_keys(world):
    star, plain = (consumer(world, f"/exchange/jobs{key}") for key in ("/*", ""))
    first, second = (consumer(world, f"/exchange/amq.fanout{key}") for key in ("", "/x"))
    publish(world, "/exchange/jobs/", "a", "*", "#", "")
    publish(world, "/exchange/amq.fanout/", "y", "")
    assert (star.texts(), plain.texts()) == (["*"], [""])
    assert first.texts() == second.texts() == ["y", ""]


def test_a_bound_queue_gets_one_copy_and_keeps_it(world):
    publish(world, "/exchange/events/", "orders.eu", "orders.paid", "other")
    world.crash()
    assert contents(world, "/amq/queue/billing") == ["orders.eu", "orders.paid"]
    assert contents(world, "/queue/audit") == ["orders.paid"]


def test_a_reload_changes_the_bindings_and_spares_those_of_clients(world):
    consumer(world, "/exchange/events/own.#", {"x-queue-name": "audit", **NAMED}).close()
    publish(world, "/exchange/events/", "a.paid", "own.paid")
    reconfigure(world, RABBITMQ.replace("*.paid -> audit", "b.* -> new"))
    publish(world, "/exchange/events/", "a.paid", "own.paid", "b.eu")
    assert contents(world, "/queue/audit") == ["a.paid", "own.paid", "own.paid"]
    assert contents(world, "/queue/new") == contents(world, "/queue/billing") == ["b.eu"]


def test_a_bound_queue_that_is_deleted_goes_on_collecting(world):
    publish(world, "/exchange/events/", "orders.1")
    world.broker.directory.delete(world.queue("/queue/billing"))
    publish(world, "/exchange/events/", "orders.2", "orders.1")
    assert contents(world, "/queue/billing") == ["orders.2", "orders.1"]


def test_a_reload_changes_the_dialect_of_open_connections(make_world):
    world = make_world()
    sender = world.connect()
    sender.send("/exchange/events/orders.1", "before")
    reconfigure(world, RABBITMQ)
    sender.send("/exchange/events/orders.1", "after")
    assert contents(world, "/queue/billing") == ["after"]
    assert world.queue("/queue//exchange/events/orders.1").depth == 1


def test_a_named_queue_adds_up_its_bindings_and_its_consumers_compete(world):
    named = {"x-queue-name": "n", **NAMED}
    workers = [consumer(world, f"/topic/{key}", named) for key in ("a.#", "#.b")]
    publish(world, "/topic/", "a.b", "a", "b", "c")
    assert [each.texts() for each in workers] == [["a.b", "b"], ["a"]]
    world.crash()
    publish(world, "/topic/", "x.b")
    assert contents(world, "/queue/n") == ["a.b", "a", "b", "x.b"]


@pytest.mark.parametrize("crash", [False, True])
def test_by_default_a_named_queue_goes_with_its_last_consumer(world, crash):
    first, last = (consumer(world, "/topic/a", {"x-queue-name": "n"}) for _ in range(2))
    first.close()
    publish(world, "/topic/", "a")
    assert last.texts() == ["a"]
    world.crash() if crash else last.unsubscribe(last.subscription)
    assert "/queue/n" not in world.broker.directory.queues


def test_naming_a_queue_that_exists_does_not_make_it_go(world):
    publish(world, "/queue/", "n")
    consumer(world, "/topic/a", {"x-queue-name": "n"}).close()
    assert contents(world, "/queue/n") == ["n"]


def test_a_virtual_topic_that_is_also_bound_copies_once(world):
    name = "Consumer.app.VirtualTopic.x"
    worker = consumer(world, "/topic/VirtualTopic.x", {"x-queue-name": name, **NAMED})
    publish(world, "/topic/", "VirtualTopic.x")
    assert len(worker.take()) == 1


def test_a_durable_subscription_is_keyed_by_id_and_destination(world):
    for key in "#.a", "#.b":
        consumer(world, f"/topic/{key}", NAMED, id="s").close()
    world.restart()
    publish(world, "/topic/", "x.a", "x.b", "a")
    first, second = (consumer(world, "/topic/#.a", NAMED, id="s", prefetch=1) for _ in range(2))
    assert (first.texts(), second.texts()) == (["x.a"], ["a"])
    second.close()
    first.unsubscribe(first.subscription, NAMED)
    assert consumer(world, "/topic/#.a", NAMED, id="s").texts() == []
    assert consumer(world, "/topic/#.b", NAMED, id="s").texts() == ["x.b"]


def test_unsubscribe_deletes_a_named_queue_that_nobody_else_uses(world):
    named = {"x-queue-name": "n", **NAMED}
    first, last = (consumer(world, "/topic/a", named) for _ in range(2))
    with pytest.raises(Refused, match="in use"):
        first.unsubscribe(first.subscription, named)
    last.unsubscribe(last.subscription, named)
    assert "/queue/n" not in world.broker.directory.queues


def test_a_private_queue_redelivers_and_leaves_nothing(world):
    before = set(world.broker.directory.queues)
    reader = consumer(world, "/topic/a")
    publish(world, "/topic/", "a")
    reader.nack(take_one(reader, "a"))
    assert take_one(reader, "a").headers["redelivered"] == "true"
    reader.close()
    assert set(world.broker.directory.queues) == before


def test_amq_queue_never_makes_a_queue_and_a_made_one_is_not_forgotten(world):
    publish(world, "/amq/queue/", "q")
    with pytest.raises(Refused, match="no queue 'q'"):
        consumer(world, "/amq/queue/q")
    assert contents(world, "/queue/q") == []
    world.wait(1300)
    publish(world, "/amq/queue/", "q")
    assert (contents(world, "/amq/queue/q"), world.broker.context.unrouted) == (["q"], {"": 1})


@pytest.mark.parametrize("command", ["send", "subscribe"])
@pytest.mark.parametrize(
    ("destination", "cause"),
    [
        ("/exchange/nope/k", "no exchange 'nope'"),
        ("/exchange/amq.headers", "headers exchange"),
        ("/exchange/amq.topic", "needs a routing key"),
        ("/topic/" + "k" * 256, "longer than 255"),
        ("/other/x", "must start with /queue/"),
        ("/amq/queue/amq.rabbitmq.reply-to", "direct reply-to"),
        ("/queue/", "empty name"),
    ],
)
def test_a_destination_that_cannot_be_honoured_is_named(world, command, destination, cause):
    with pytest.raises(Refused, match=cause):
        getattr(world.connect(), command)(destination)


def test_a_transaction_spans_exchanges_and_queues(world):
    sender = world.connect()
    sender.begin()
    for destination in "/exchange/events/orders.1", "/queue/billing", "/amq/queue/missing":
        sender.send(destination, destination, transaction="t")
    assert world.queue("/queue/billing").depth == 0
    sender.commit()
    assert contents(world, "/queue/billing") == ["/exchange/events/orders.1", "/queue/billing"]


USERS = (
    RABBITMQ
    + "[exchange:amq.topic]\nbindings = secret.# -> vault\n"
    + user("ann", send="/exchange/events, /topic/secret.>, /queue/billing", subscribe="/topic/a.>")
    + user("bob", send="/queue/>", subscribe="/queue/mine, /exchange/events/orders.>")
    + user("old", send="/topic/>", dialect="activemq")
)
DEAD = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "vault"}


@pytest.mark.parametrize(
    ("name", "command", "destination", "headers", "refused"),
    [
        ("ann", "send", "/exchange/events/orders.1", {}, None),
        ("ann", "send", "/exchange/events/orders.paid", {}, "send to '/queue/audit'"),
        ("ann", "send", "/exchange/jobs/k", {}, "send to '/topic/exchange:jobs.k'"),
        ("ann", "send", "/amq/queue/missing", {}, "send to '/queue/missing'"),
        ("ann", "send", "/queue/billing", {"reply-to": "/exchange/events/x.paid"}, "reply-to"),
        ("ann", "send", "/queue/billing", DEAD, "x-dead-letter-exchange"),
        ("ann", "send", "/queue/billing", {"x-dead-letter-exchange": "events"}, "/queue/audit"),
        ("ann", "send", "/queue/billing", {"x-max-length": 0}, "may subscribe to it"),
        ("ann", "send", "/queue/billing", {"user-id": "bob"}, "user-id must be"),
        ("ann", "send", "/queue/billing", {"user-id": "ann"}, None),
        ("old", "send", "/topic/secret.x", {}, "send to '/queue/vault'"),
        ("bob", "send", "/queue/new", DEAD, None),
        ("ann", "subscribe", "/topic/a.#.z", {}, None),
        ("ann", "subscribe", "/topic/#.a", {}, "may not subscribe"),
        ("ann", "subscribe", "/topic/a.b", {"x-queue-name": "mine"}, "subscribe to '/queue/mine'"),
        ("bob", "subscribe", "/topic/a.b", {"x-queue-name": "mine"}, "subscribe to '/topic/a.b'"),
        ("bob", "subscribe", "/exchange/events/orders.#", {"x-queue-name": "mine"}, None),
    ],
)
def test_a_dialect_gives_no_way_around_rights(
    make_world, name, command, destination, headers, refused
):
    world = make_world(USERS)
    client, queues = login(world, name), world.broker.directory.queues
    before = {address: queue.record for address, queue in queues.items()}
    arguments = (destination, "", headers) if command == "send" else (destination, headers)
    if refused is None:
        getattr(client, command)(*arguments)
        assert len(client.connection.subscriptions) + client.connection.sent == 1
        return
    with pytest.raises(Refused, match=refused):
        getattr(client, command)(*arguments)
    assert {address: queue.record for address, queue in queues.items()} == before


def test_a_new_key_is_tried_against_few_of_many_bindings(make_world):
    lines = ", ".join(f"*.k{n}.# -> q{n % 10}" for n in range(2000))
    world = make_world(f"[broker]\ndialect = rabbitmq\n[exchange:e]\nbindings = {lines}")
    publish(world, "/exchange/e/", "x.k17")
    directory = world.broker.directory
    assert len(directory.joins._readers.near(directory.topics["/topic/exchange:e.x.k17"].name)) < 3
    assert contents(world, "/queue/q7") == ["x.k17"]


def test_a_queue_has_no_more_bindings_than_a_connection_has_subscriptions(make_world):
    world = make_world(RABBITMQ + "[limits]\nmax_subscriptions = 2")
    for key in "aba":
        consumer(world, f"/topic/{key}", {"x-queue-name": "n", **NAMED})
    with pytest.raises(Refused, match="more bindings than max_subscriptions"):
        consumer(world, "/topic/c", {"x-queue-name": "n", **NAMED})


def test_a_user_who_is_changed_gets_the_new_dialect_and_loses_a_source(make_world):
    world = make_world(user("ann", subscribe="/queue/n, /topic/a"))
    client, ann = login(world, "ann"), replace(world.settings.users["ann"], dialect="rabbitmq")
    list(client.connection.change_user(ann))
    client.subscribe("/topic/a", {"x-queue-name": "n"})
    assert world.queue("/queue/n").consumer_count == 1
    with pytest.raises(Refused, match="subscribe to '/topic/a'"):
        list(client.connection.change_user(replace(ann, subscribe=ann.subscribe[:1])))
