"""Artemis's forms, as its manual has them."""

import pytest

from stompbroker.core.errors import Refused
from tests.core.dialects.support import login, user
from tests.core.support import consumer, contents, fill

ANYCAST, MULTICAST = ({"subscription-type": kind} for kind in ("ANYCAST", "MULTICAST"))
TO_QUEUE = {"destination-type": "ANYCAST"}


@pytest.fixture
def world(make_world):
    return make_world("[broker]\ndialect = artemis")


@pytest.mark.parametrize(
    ("headers", "shares"), [(ANYCAST, ["a", "b"]), (MULTICAST, ["ab", "ab"]), ({}, ["ab", "ab"])]
)
def test_an_address_keeps_its_kind_and_a_new_one_is_a_topic(world, headers, shares):
    readers = [consumer(world, "x", headers), consumer(world, "x")]
    fill(world, "x", "ab")
    assert ["".join(each.texts()) for each in readers] == shares


def test_an_address_of_both_kinds_has_an_untyped_message_in_both_ways(world):
    readers = [consumer(world, "x", headers) for headers in (ANYCAST, MULTICAST)]
    fill(world, "x", "a")
    fill(world, "x", "q", **TO_QUEUE)
    assert [each.texts() for each in readers] == [["a", "q"], ["a"]]


def test_each_queue_on_a_multicast_address_gets_a_copy(world):
    for name in "a::b", "a::c":
        consumer(world, name).close()
    world.restart()
    workers = [consumer(world, "a::b") for _ in range(2)]
    fill(world, "a", "12")
    fill(world, "a::c", "3")
    assert [each.texts() for each in workers] == [["1"], ["2"]]
    assert contents(world, "a::c") == ["1", "2", "3"]


@pytest.mark.parametrize("headers", [{}, TO_QUEUE])
def test_the_queues_on_an_anycast_address_take_turns(world, headers):
    for name in "a::b", "a::c":
        consumer(world, name, ANYCAST).close()
    world.restart()
    fill(world, "a", "1234", **headers)
    assert [contents(world, name) for name in ("a::b", "a::c")] == [["1", "3"], ["2", "4"]]


@pytest.mark.parametrize("headers", [{}, ANYCAST, MULTICAST])
def test_a_queue_with_the_name_of_its_address_gets_each_message_once(world, headers):
    worker = consumer(world, "a::a", headers)
    fill(world, "a", "1")
    fill(world, "a::a", "2")
    assert worker.texts() == ["1", "2"]


@pytest.mark.parametrize("kind", ["ANYCAST", "MULTICAST"])
def test_wildcards(world, kind):
    reader = consumer(world, "a.#.z.*", {"subscription-type": kind})
    for name in "a.z.1", "a.b.c.z.2", "a.z", "b.z.1":
        fill(world, name, [name], **{"destination-type": kind})
    assert reader.texts() == ["a.z.1", "a.b.c.z.2"]


def test_a_durable_subscription_tolerates_several_subscribers(world):
    name = {"durable-subscription-name": "d"}
    clients = [world.connect({"client-id": "app"}) for _ in range(2)]
    for client in clients:
        client.subscribe("#.eu", name)
    fill(world, "news.eu", "ab")
    fill(world, "news.us", "c")
    assert [each.texts() for each in clients] == [["a"], ["b"]]
    world.restart()
    back = world.connect({"client-id": "app"})
    subscription = back.subscribe("#.eu", name)
    assert back.texts() == ["a", "b"]
    back.unsubscribe(subscription, name)
    assert not world.broker.directory.queues


def test_a_duplicate_is_dropped_and_fails_its_transaction(world):
    fill(world, "q", "ab", _AMQ_DUPL_ID="1", **TO_QUEUE)
    sender = world.connect()
    sender.begin()
    for name in "21":
        sender.send("q", "c", _AMQ_DUPL_ID=name, transaction="t")
    with pytest.raises(Refused, match="duplicate '1'"):
        sender.commit()
    fill(world, "q", "d", _AMQ_DUPL_ID="2")
    assert contents(world, "q") == ["a", "d"]


def test_last_values_and_a_delivery_time(world):
    fill(world, "q", "ab", _AMQ_LVQ_NAME="k", **TO_QUEUE)
    fill(world, "q", "c", _AMQ_SCHED_DELIVERY=int(world.clock.wall() * 1000) + 5000)
    assert contents(world, "q") == ["b"]
    world.wait(6)
    assert contents(world, "q") == ["c"]


@pytest.mark.parametrize("on_connect", [False, True])
def test_prefetch_size_is_in_bytes(world, on_connect):
    size = {"activemq.prefetchSize": "25"}
    fill(world, "q", ["x" * 10] * 5, **TO_QUEUE)
    worker = world.connect(size if on_connect else {})
    worker.subscribe("q", {} if on_connect else size)
    assert len(worker.take()) == 2


@pytest.mark.parametrize(
    ("destination", "headers", "cause"),
    [
        ("a::", {}, "empty name"),
        ("a", {"subscription-type": "BROADCAST"}, "subscription-type must be"),
        ("open::closed", {}, "'/queue/closed'"),
        ("closed::open", {}, "'/topic/closed'"),
        ("closed::open", ANYCAST, "'/queue/closed'"),
    ],
)
def test_refusals(make_world, destination, headers, cause):
    world = make_world(user("ann", dialect="artemis", subscribe="/queue/open, /topic/open"))
    with pytest.raises(Refused, match=cause):
        login(world, "ann").subscribe(destination, headers)
    assert not world.broker.directory.queues


@pytest.mark.parametrize(
    "selector",
    [
        "AMQPriority > 4 AND AMQTimestamp > 0 AND AMQExpiration = 0",
        "AMQGroupID = 'AMQSize'",
        "hyphenated_props:job-size > 1",
        "convert_string_expressions:hyphenated_props:job-size > 1",
    ],
)
def test_a_filter_has_artemis_names(world, selector):
    reader = consumer(world, "x", {"selector": selector})
    fill(world, "x", "a")
    fill(world, "x", "b", priority="7", _AMQ_GROUP_ID="AMQSize", **{"job-size": "2"})
    assert reader.texts() == ["b"]


@pytest.mark.parametrize("name", ["AMQDurable", "AMQAddress", "AMQUserID", "AMQSize"])
def test_a_filter_that_could_never_match_is_refused(world, name):
    with pytest.raises(Refused, match=f"{name} is not supported"):
        consumer(world, "x", {"selector": f"{name} IS NOT NULL"})


@pytest.mark.parametrize(("header", "left"), [("_AMQ_DUPL_ID", "1"), ("_AMQ_LVQ_NAME", "3")])
def test_one_id_or_last_value_holds_across_queues_that_take_turns(world, header, left):
    for name in "a::b", "a::c":
        consumer(world, name, ANYCAST).close()
    fill(world, "a", "12", **{header: "k"})
    world.restart()
    fill(world, "a", "3", **{header: "k"})
    assert contents(world, "a::b") + contents(world, "a::c") == [left]
