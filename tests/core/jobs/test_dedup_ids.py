import pytest

from stompbroker.core.errors import Refused
from stompbroker.wire import encode_frame
from tests.core.harness import RecordingLink
from tests.core.jobs.support import DURABLE, TOPIC, fail_to_commit, once
from tests.core.support import Q, consumer, contents, reconfigure, take_one
from tests.support.front_door import FrontDoor


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_an_id_outlives_its_ack_and_a_crash_but_not_its_window(on_each_store, persistent):
    world = on_each_store()
    client = consumer(world)
    client.send(Q, "first", once("a", persistent=persistent))
    got = take_one(client, "first")
    assert "stompbroker.dedup-id" not in got.headers
    client.ack(got)
    client.send(Q, "again", once("a"))
    assert (client.take(), world.queue(Q).duplicates) == ([], 1)
    world.wait(1)
    world.crash()
    client = consumer(world)
    world.wait(598)
    client.send(Q, "late", once("a"))
    world.wait(2)
    client.send(Q, "anew", once("a"))
    client.send(Q, "anew again", once("a"))
    assert client.texts() == ["anew"]


def test_ids_beyond_those_in_memory_are_found_in_the_store_and_leave_it(on_each_store):
    world = on_each_store("[limits]\nmax_dedup_ids = 2\n[queue:q]\ndedup_window = 20s")
    client = world.connect()
    for n in [*range(60), *range(60), 60]:
        client.send(Q, str(n), once(n))
        world.wait(0.1)
    assert contents(world, Q) == [str(n) for n in range(61)]
    assert world.store.lookups >= 58
    world.wait(25)
    world.restart()
    assert world.store.database.opening.id_generations == []


def test_a_new_id_costs_no_read_even_after_a_restart(world):
    world.connect().send(Q, "", once("old"))
    world.restart()
    client = world.connect()
    for n in range(50):
        client.send(Q, "", once(n))
    assert (world.queue(Q).ready, world.store.lookups) == (51, 0)


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_a_message_shows_only_once_its_id_is_committed(world, persistent):
    client = consumer(world)
    world.prompt = False
    client.send(Q, "lost", once("a", persistent=persistent))
    assert client.take() == []
    world.crash()
    world.prompt = True
    world.connect().send(Q, "resent", once("a"))
    assert contents(world, Q) == ["resent"]


@pytest.mark.parametrize("destination", [Q, TOPIC, f"{Q},/queue/other"])
def test_the_id_of_a_send_whose_commit_failed_is_forgotten(world, destination):
    reader, first = consumer(world, destination.split(",")[0]), world.connect()
    fail_to_commit(world, lambda: first.send(destination, "failed", once("a")))
    assert "not stored" in first.error
    world.connect().send(destination, "resent", once("a"))
    assert reader.texts() == ["resent"]


@pytest.mark.parametrize("first_fails", [False, True])
def test_a_resend_is_confirmed_only_once_the_first_sends_commit_has_ended(world, first_fails):
    first, link = world.connect(), RecordingLink()
    session = FrontDoor(world.broker).open(link)
    session.receive(encode_frame("CONNECT", {}))
    world.settle()
    link.take()
    world.prompt = False
    first.send(Q, "first", once("a"))
    session.receive(encode_frame("SEND", once("a", destination=Q, receipt="r"), b"again"))
    world.clock.advance(0.1)
    assert link.take() == []
    world.prompt, world.store.failure = True, "the disk is full" if first_fails else None
    world.settle()
    world.store.failure = None
    world.wait(5)
    ((command, headers, _),) = link.take()
    outcome = command, headers.get("duplicate"), contents(world, Q)
    assert outcome == (("ERROR", None, []) if first_fails else ("RECEIPT", "true", ["first"]))


def test_a_refused_send_leaves_no_id(make_world):
    world = make_world("[queue:q]\nmax_length = 1")
    client = world.connect()
    client.send(Q, "first", once("a"))
    client.send(Q, "a duplicate needs no room", once("a"))
    with pytest.raises(Refused, match="max_length"):
        client.send(Q, "refused", once("b"))
    assert contents(world, Q) == ["first"]
    client.send(Q, "resent", once("b"))
    assert contents(world, Q) == ["resent"]


def test_each_destination_of_a_composite_has_its_own_ids(world):
    client = world.connect()
    client.send(Q, "alone", once("a"))
    for _ in range(2):
        client.send(f"{Q},/queue/other", "both", once("a"))
    assert (contents(world, Q), contents(world, "/queue/other")) == (["alone"], ["both"])


def test_a_topic_publishes_once_to_subscribers_and_durables(world):
    readers = consumer(world, TOPIC), consumer(world, TOPIC, DURABLE)
    for text in ("first", "again"):
        world.connect().send(TOPIC, text, once("a"))
    assert [reader.texts() for reader in readers] == [["first"], ["first"]]


def test_a_topic_remembers_an_id_that_nobody_received(world):
    world.connect().send(TOPIC, "first", once("a"))
    world.crash()
    reader = consumer(world, TOPIC)
    reader.send(TOPIC, "again", once("a"))
    assert reader.take() == []


def test_a_repeating_schedule_is_made_once_and_fires_every_time(world):
    client = consumer(world)
    schedule = once("a", AMQ_SCHEDULED_DELAY=1000, AMQ_SCHEDULED_PERIOD=1000)
    for _ in range(2):
        client.send(Q, "tick", schedule, AMQ_SCHEDULED_REPEAT=2)
    world.wait(10)
    assert client.texts() == ["tick"] * 3


def test_a_transaction_loses_only_its_duplicates_and_an_abort_leaves_no_id(world):
    client = world.connect()
    client.send(Q, "a", once("a"))
    for end in (client.abort, client.commit):
        client.begin()
        for text in "abbc":
            client.send(Q, text, once(text), transaction="t")
        end()
    assert contents(world, Q) == ["a", "b", "c"]


def test_a_reload_changes_the_window_of_later_ids(world):
    client = world.connect()
    client.send(Q, "long", once("a"))
    reconfigure(world, "[queue:q]\ndedup_window = 1s")
    for _ in range(2):
        client.send(Q, "long again", once("a"))
        client.send(Q, "short", once("b"))
        world.wait(2)
    reconfigure(world, "[queue:q]\ndedup_window =")
    client.send(Q, "ignored", once("a"))
    assert contents(world, Q) == ["long", "short", "short", "ignored"]


@pytest.mark.parametrize("header", ["stompbroker.dedup-id", "stompbroker.unique-key"])
def test_a_null_is_no_id_or_key_and_the_longest_has_512_bytes(world, header):
    client = world.connect()
    for value in ["", "None", "null", "undefined", "nil", "é" * 256] * 2:
        client.send(Q, "", {header: value})
    assert world.queue(Q).ready == 11
    with pytest.raises(Refused, match=f"{header} is longer than 512 bytes"):
        client.send(Q, "", {header: "é" * 256 + "x"})
