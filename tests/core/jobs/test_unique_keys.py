import pytest

from stompbroker.core.delivery.queue import unique_keys
from stompbroker.core.errors import Refused
from tests.core.jobs.support import DURABLE, TOPIC, fail_to_commit, keyed, once
from tests.core.support import DLQ, Q, consumer, contents, fill, take_one

OUTCOMES = {None: ["other", "new"], "keep": ["old", "other"], "cancel": ["other"]}
REPEATING = {"AMQ_SCHEDULED_DELAY": 1000, "AMQ_SCHEDULED_PERIOD": 1000, "AMQ_SCHEDULED_REPEAT": -1}


@pytest.mark.parametrize("mode", OUTCOMES)
@pytest.mark.parametrize("where", ["memory", "transient", "transaction"])
def test_each_mode_acts_on_a_waiting_message(world, mode, where):
    client, more = world.connect(), {"persistent": where != "transient"}
    if where == "transaction":
        client.begin()
        more["transaction"] = "t"
    client.send(Q, "old", keyed("k"), **more)
    client.send(Q, "other", keyed("other"), **more)
    client.send(Q, "new", keyed("k", mode), **more)
    if where == "transaction":
        client.commit()
    queue = world.queue(Q)
    assert (queue.replaced, queue.duplicates) == ((0, 1) if mode == "keep" else (1, 0))
    assert contents(world, Q) == OUTCOMES[mode]


@pytest.mark.parametrize("mode", OUTCOMES)
def test_a_message_deep_in_the_store_is_found_by_one_look_up(on_each_store, mode):
    world = on_each_store("[queue:q]\npage_size = 2")
    fill(world, Q, "x" * 10)
    fill(world, Q, ["old"], **keyed("k"))
    fill(world, Q, ["other"])
    fill(world, "/queue/elsewhere", ["kept"], **keyed("k"))
    world.restart()
    scans = world.store.scans
    world.connect().send(Q, "new", keyed("k", mode))
    assert (world.store.scans - scans, world.store.lookups) == (0, 1)
    world.wait(1)
    world.crash()
    assert contents(world, Q) == ["x"] * 10 + OUTCOMES[mode]
    assert contents(world, "/queue/elsewhere") == ["kept"]


@pytest.mark.parametrize("persistent", [True, False])
def test_keys_hold_beyond_those_in_memory(world, monkeypatch, persistent):
    monkeypatch.setattr(unique_keys, "ENTRIES_KEPT", 4)
    client = world.connect()
    for n in range(40):
        client.send(Q, str(n), keyed(n % 20), persistent=persistent)
    assert contents(world, Q) == [str(n) for n in range(20, 40)]


@pytest.mark.parametrize("mode", ["replace", "cancel"])
@pytest.mark.parametrize("ending", ["nack", "lost", "unsubscribe", "lease", "kill"])
def test_a_message_that_was_superseded_in_flight_does_not_return(on_each_store, mode, ending):
    world = on_each_store()
    worker = consumer(world, lease="1000")
    worker.send(Q, "old", keyed("k"))
    got = take_one(worker, "old")
    world.connect().send(Q, "new", keyed("k", mode))
    world.wait(0.5)
    assert world.queue(Q).in_flight == 1
    {
        "nack": lambda: worker.nack(got),
        "lost": lambda: worker.close(crashed=True),
        "unsubscribe": lambda: worker.unsubscribe(worker.subscription),
        "lease": lambda: world.wait(2),
        "kill": world.crash,
    }[ending]()
    if ending != "kill":
        worker.close()
    world.wait(60)
    assert contents(world, Q) == ["new"] * (mode == "replace")
    assert world.queue(Q).length == 0


def test_keep_adds_beside_a_message_in_flight_and_only_one_of_them_waits(world):
    worker = consumer(world, prefetch=1)
    for text in ("old", "new", "newer"):
        worker.send(Q, text, keyed("k", "keep"))
    take_one(worker, "old")
    worker.close()
    assert contents(world, Q) == ["new"]


def test_a_message_that_waits_for_its_retry_is_replaced(world):
    worker = consumer(world)
    worker.send(Q, "old", keyed("k"))
    worker.nack(*worker.take())
    worker.send(Q, "new", keyed("k"))
    world.wait(60)
    assert worker.texts() == ["new"]


def test_what_replaces_a_persistent_message_is_stored(world):
    client = world.connect()
    client.send(Q, "old", keyed("k"))
    client.send(Q, "new", keyed("k"), persistent="false")
    world.crash()
    assert contents(world, Q) == ["new"]


@pytest.mark.parametrize("mode", ["replace", "cancel"])
@pytest.mark.parametrize("in_flight", [False, True])
def test_a_failed_commit_leaves_the_old_message_and_its_key(world, mode, in_flight):
    fill(world, Q, ["old"], **keyed("k"))
    worker, sender = consumer(world, prefetch=int(in_flight)), world.connect()
    fail_to_commit(world, lambda: sender.send(Q, "new", keyed("k", mode)))
    assert "not stored" in sender.error
    worker.close()
    world.connect().send(Q, "dropped", keyed("k", "keep"))
    world.restart()
    assert contents(world, Q) == ["old"]


@pytest.mark.parametrize("destination", [Q, TOPIC])
def test_a_repeating_schedule_is_replaced_and_cancelled(on_each_store, destination):
    world = on_each_store()
    fill(world, destination, ["old"], **keyed("k"), **REPEATING)
    world.restart()
    client = consumer(world, destination, ack="auto")
    world.wait(2.5)
    client.send(destination, "kept out", keyed("k", "keep"), **REPEATING)
    client.send(destination, "new", keyed("k"), **REPEATING)
    world.wait(2.5)
    client.send(destination, "", keyed("k", "cancel"))
    world.wait(5)
    assert client.texts() == ["old", "old", "new", "new"]


def test_a_schedule_goes_on_while_its_last_firing_waits(world):
    fill(world, Q, ["tick"], **keyed("k"), **REPEATING)
    world.wait(3.5)
    assert (world.queue(Q).ready, world.queue(Q).delayed) == (3, 1)
    world.connect().send(Q, "", keyed("k", "cancel"))
    assert world.queue(Q).length == 0


def test_each_queue_that_a_send_reaches_enforces_the_key(world):
    consumer(world, TOPIC, DURABLE).close()
    plain = consumer(world, TOPIC)
    fill(world, f"{TOPIC},{Q}", ["old", "new"], **keyed("k"))
    assert plain.texts() == ["old", "new"]
    assert (consumer(world, TOPIC, DURABLE).texts(), contents(world, Q)) == (["new"], ["new"])


@pytest.mark.parametrize("persistent", [True, False])
@pytest.mark.parametrize("old_delay", [None, 1000])
@pytest.mark.parametrize("new_delay", [None, 1000])
def test_a_topic_replaces_across_its_schedule_and_its_queues(
    world, old_delay, new_delay, persistent
):
    consumer(world, TOPIC, DURABLE).close()
    client = world.connect()
    client.send(TOPIC, "old", keyed("k"), AMQ_SCHEDULED_DELAY=old_delay)
    client.send(TOPIC, "new", keyed("k"), AMQ_SCHEDULED_DELAY=new_delay, persistent=persistent)
    world.crash()
    world.wait(2)
    assert consumer(world, TOPIC, DURABLE).texts() == ["new"]


def test_a_scheduled_replacement_spares_a_durable_that_will_not_get_it(world):
    red = {**DURABLE, "selector": "color = 'red'"}
    consumer(world, TOPIC, red).close()
    fill(world, TOPIC, ["old"], **keyed("k"), color="red")
    fill(world, TOPIC, ["new"], **keyed("k"), color="blue", AMQ_SCHEDULED_DELAY=1000)
    world.wait(2)
    assert consumer(world, TOPIC, red).texts() == ["old"]


def test_a_duplicate_replaces_nothing(world):
    client = world.connect()
    for text in ("old", "new", "old"):
        client.send(Q, text, keyed("k") | once(text))
    assert contents(world, Q) == ["new"]


def test_a_full_queue_takes_a_replacement(make_world):
    world = make_world("[queue:q]\nmax_length = 1\nmax_bytes = 3B")
    fill(world, Q, ["old", "new"], **keyed("k"))
    assert contents(world, Q) == ["new"]


def test_a_dead_letter_queue_keeps_every_message_of_a_key(world):
    worker = consumer(world)
    for text in "ab":
        worker.send(Q, text, keyed("k"))
        worker.nack(*worker.take(), requeue="false")
    worker.send(DLQ, "c", keyed("k"))
    assert contents(world, DLQ) == ["a", "b", "c"]


def test_headers_without_the_prefix_are_passed_on(world):
    own = {"dedup-id": "a", "unique-key": "k", "unique-mode": "cancel"}
    fill(world, Q, "ab", **own)
    assert [own.items() <= got.headers.items() for got in consumer(world).take()] == [True, True]


def test_a_malformed_mode_is_refused(world):
    with pytest.raises(Refused, match="unique-mode must be replace, keep or cancel, not 'swap'"):
        world.connect().send(Q, "", keyed("k", "swap"))
    with pytest.raises(Refused, match=r"cancel needs a stompbroker\.unique-key"):
        world.connect().send(Q, "", keyed("None", "cancel"))
