import pytest

from stompbroker.operations import Invalid, NotFound
from stompbroker.operations.inspect import messages
from tests.operations.support import QUEUE


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_pages_reach_every_message_once_and_leave_delivery_alone(world, persistent):
    world.fill(1200, persistent=persistent)
    numbers, after = [], None
    for _ in range(4):
        page = world.operations.messages("q", after=after, limit=300, patience=60)
        numbers += [int(message.headers["n"]) for message in page.items]
        after = page.next
    assert (numbers, after) == (list(range(1200)), None)
    delivered = world.consumer(prefetch=2000).take()
    assert len(delivered) == 1200
    assert not any("redelivered" in got.headers for got in delivered)


def test_each_message_has_its_state(world):
    world.fill(1, AMQ_SCHEDULED_DELAY=60_000)
    world.fill(2)
    consumer = world.consumer(prefetch=1)
    assert [(each.state, each.holder) for each in world.messages()] == [
        ("in-flight", consumer.id),
        ("ready", None),
        ("delayed", None),
    ]


def test_a_search_that_runs_out_of_patience_says_where_to_go_on(world):
    world.fill(1400)
    page = world.operations.messages("q", selector="n > 1397", patience=0)
    assert (page.items, page.complete) == ((), False)
    assert world.numbers(selector="n > 1397", after=page.next) == [1398, 1399]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"selector": "n = "}, "position"),
        ({"after": "-1"}, "after"),
        ({"after": "f" * 16}, "after"),
        ({"limit": 0}, "limit"),
        ({"state": "late"}, "ready, in-flight, delayed"),
    ],
)
def test_a_bad_request_names_its_cause(world, options, cause):
    world.fill(1)
    with pytest.raises(Invalid, match=cause):
        world.operations.messages("q", **options)


def test_a_large_body_is_loaded_only_when_asked_for(world, monkeypatch):
    body = bytes(range(256)) * 2000
    world.connect().send(QUEUE, body)
    (listed,) = world.messages()
    assert (listed.size, listed.preview) == (len(body), None)
    detail = world.operations.message("q", listed.id, listed.key)
    assert (detail.body, detail.cut) == (body[: messages.SHOWN], True)
    assert world.operations.body("q", listed.id) == body

    monkeypatch.setattr(messages, "SHOWN_UP_TO", 1000)
    monkeypatch.delattr(type(world.store), "load_bodies")
    assert world.operations.message("q", listed.id).body == b""
    assert world.operations.why("q", listed.id).state == "ready"


def test_a_key_finds_its_message_in_one_read(world):
    world.fill(1200, persistent="true")
    last = world.messages(selector="n = 1199")[0]
    before = world.store.scans
    assert world.operations.message("q", last.id, last.key).body == b"1199"
    assert world.store.scans == before + 1


def test_a_message_is_found_after_its_key_has_changed(world):
    world.fill(1, AMQ_SCHEDULED_DELAY=1000)
    (delayed,) = world.messages()
    world.wait(2)
    assert world.operations.message("q", delayed.id, delayed.key).message.state == "ready"
    with pytest.raises(NotFound, match="no message 'nope' in queue 'q'"):
        world.operations.message("q", "nope", delayed.key)


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_a_state_is_found_without_reading_the_others(world, persistent):
    world.fill(1600, persistent=persistent)
    world.fill(1, AMQ_SCHEDULED_DELAY=60_000, n=-1)
    world.consumer(selector="n IN (3, 1599)")
    before = world.store.scans
    assert world.numbers(state="delayed") == [-1]
    assert world.numbers(state="in-flight") == [3, 1599]
    assert world.store.scans == before + 2
    assert world.numbers(state="ready", selector="n < 5") == [0, 1, 2, 4]


def test_messages_in_flight_come_in_pages(world):
    world.fill(1200)
    world.consumer(prefetch=1100)
    first = world.operations.messages("q", state="in-flight", limit=600, patience=60)
    assert [int(each.headers["n"]) for each in first.items] == list(range(600))
    assert world.numbers(state="in-flight", after=first.next) == list(range(600, 1100))


def test_a_schedules_old_key_leads_to_it_and_not_to_its_first_firing(world):
    world.fill(1, AMQ_SCHEDULED_CRON="* * * * *")
    (schedule,) = world.messages()
    world.wait(61)
    assert world.operations.message("q", schedule.id, schedule.key).message.state == "delayed"
