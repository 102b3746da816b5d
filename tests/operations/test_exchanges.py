"""What an operator sees of dialects."""

from dataclasses import astuple

import pytest

from stompbroker.operations import NotFound
from tests.core.dialects.support import NAMED, RABBITMQ
from tests.core.support import reconfigure
from tests.operations.support import assert_cleared

KIND = "foreign-dialect"


def test_bindings_named_queues_and_sends_that_reached_nobody(make_world):
    world = make_world(RABBITMQ)
    arguments = {"x-max-length": "5", "x-overflow": "drop-head"}
    world.consumer("/exchange/jobs/a", {"x-queue-name": "n", **NAMED, **arguments})
    plain = world.consumer("/exchange/jobs/b", ack="auto")
    for key in "abcc":
        world.fill(1, f"/exchange/jobs/{key}")
    world.fill(1, "/amq/queue/missing")
    operations = world.operations
    exchanges = {each.name: astuple(each)[1:] for each in operations.exchanges().items}
    assert [exchanges[name] for name in ("jobs", "events", "")] == [
        ("direct", 2, 2),
        ("topic", 3, 0),
        ("direct", 0, 1),
    ]
    assert list(map(astuple, operations.bindings(exchange="jobs").items)) == [
        ("jobs", "a", "client", "n", None),
        ("jobs", "b", "client", None, plain.id),
    ]
    (binding,) = operations.bindings(queue="morgue").items
    assert astuple(binding) == ("dead", "", "settings", "morgue", None)
    queues = {each.name: each for each in operations.named_queues().items}
    assert list(queues) == ["audit", "billing", "morgue", "n"]
    assert (queues["n"].arguments, queues["billing"].bindings) == (arguments, 2)
    with pytest.raises(NotFound):
        operations.bindings(exchange="nope")


@pytest.mark.parametrize(
    ("command", "destination", "headers", "form", "dialect"),
    [
        ("send", "/exchange/amq.fanout", {}, "/exchange/", "rabbitmq"),
        ("send", "/queue/q", {"expiration": 1000}, "expiration", "rabbitmq"),
        ("send", "/queue/q", {"_AMQ_DUPL_ID": 1}, "_AMQ_DUPL_ID", "artemis"),
        ("send", "t", {"destination-type": "MULTICAST"}, "destination-type", "artemis"),
        ("subscribe", "/topic/a.#", {}, "wildcard #", "rabbitmq"),
        ("subscribe", "/topic/a", {"x-queue-name": "n"}, "x-queue-name", "rabbitmq"),
        ("subscribe", "/topic/a", NAMED, "auto-delete:false", "rabbitmq"),
        ("subscribe", "a::b", {}, "::", "artemis"),
    ],
)
def test_a_foreign_form_warns_until_the_dialect_is_set(
    make_world, command, destination, headers, form, dialect
):
    world = make_world()
    getattr(world.connect(), command)(destination, **headers)
    world.wait(15)
    (warning,) = world.warnings(KIND)
    assert form in warning.summary and f"dialect = {dialect}" in warning.advice
    reconfigure(world, f"[broker]\ndialect = {dialect}")
    assert_cleared(world, KIND, within=10)


def test_the_warning_ends_after_its_client_has_gone(world):
    world.fill(1, "/amq/queue/q")
    world.wait(590)
    assert world.warnings(KIND)
    assert_cleared(world, KIND, within=30)


def test_no_warning_for_a_client_of_both_brokers_or_where_it_is_ignored(make_world):
    world = make_world(f"[queue:/exchange/mine]\nignore_warnings = {KIND}")
    dead = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "DLQ.q"}
    world.consumer("/topic/t", {"x-queue-name": "q", **NAMED, **dead}, prefetch=1)
    world.fill(1, "/queue/q", dead, expiration=10**6, expires=0)
    world.fill(1, "/exchange/mine")
    world.wait(15)
    assert world.warnings(KIND) == []


@pytest.mark.parametrize("dialect", ["rabbitmq", "artemis"])
def test_an_operator_names_destinations_as_they_are_listed(make_world, dialect):
    world = make_world(f"[broker]\ndialect = {dialect}")
    world.operations.send("a,/queue/b", {}, b"x", "alice")
    assert [len(world.messages(name)) for name in "ab"] == [1, 1]
