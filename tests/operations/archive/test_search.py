import pytest

from stompbroker.operations import Invalid, Selection
from stompbroker.store import live_search
from stompbroker.store.archive import reading
from tests.operations.archive.support import numbers, pages, search, settle
from tests.operations.inspect.test_steps import LONGEST_STEP, MANY, longest_step


@pytest.fixture
def mixed(make_world):
    """Sixty messages, spread over priorities, queues, memory, the store and the archive."""
    world = make_world("[queue:>]\nretain = 1h\nprioritized = yes")
    client = world.connect()
    for n in range(60):
        more = [{}, {"persistent": "false"}, {}, {"AMQ_SCHEDULED_DELAY": 10**7}, {}][n % 5]
        queue = "/queue/done" if n % 5 == 4 else f"/queue/q{n % 3}"
        client.send(queue, f"Order {n}.", n=n, priority=n % 7, **more)
    settle(world, "/queue/done")
    return world


@pytest.fixture
def short_reads(monkeypatch):
    monkeypatch.setattr(live_search, "SEARCH_ROWS", 3)
    # One read of the archive makes two searches of this length.
    monkeypatch.setattr(reading, "SEARCH_ROWS", 2)


def test_all_messages_come_newest_first(mixed):
    assert numbers(mixed) == list(range(59, -1, -1))


@pytest.mark.parametrize("limit", [1, 7, 12, 60])
def test_pages_have_each_message_once(mixed, limit):
    found = list(pages(mixed, limit))
    assert all(page.complete and len(page.items) <= limit for page in found)
    seen = [int(copy.headers["n"]) for page in found for copy in page.items]
    assert sorted(seen) == list(range(60))


def test_a_search_that_runs_out_of_time_says_so_and_goes_on(mixed, short_reads):
    found = list(pages(mixed, 100, patience=0, text="order 4"))
    assert [page.complete for page in found] == [False] * (len(found) - 1) + [True]
    assert {page.searching for page in found} == {"live", "archived", None}
    progress = [page.progress for page in found]
    assert progress == sorted(progress) and len(set(progress)) > 3 and progress[-1] == 1
    seen = [int(copy.headers["n"]) for page in found for copy in page.items]
    assert sorted(seen) == [4, *range(40, 50)]


def test_a_message_that_is_settled_during_a_search_is_found(world, short_reads):
    world.fill(20, "/queue/other")
    settle(world, "/queue/other")
    world.connect().send("/queue/q", "needle", n=0)
    world.fill(20)
    found = pages(world, 100, patience=0, text="needle")
    assert next(found).items == ()
    settle(world)
    assert [copy.state for page in found for copy in page.items] == ["acknowledged"]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({"selector": "n > 55"}, [59, 58, 57, 56]),
        ({"selector": "n IN ('1', '4', '5')"}, [5, 4, 1]),
        ({"text": "ORDER 1."}, [1]),
        ({"text": "order 1", "state": "archived"}, [19, 14]),
        ({"text": "order 1", "state": "delayed"}, [18, 13]),
        ({"text": "order 1", "state": "ready", "queue": "q1"}, [16, 10, 1]),
        ({"text": "order 1", "state": "live", "queue": "/queue/q1"}, [16, 13, 10, 1]),
        ({"state": "purged"}, []),
        ({"queue": "absent"}, []),
        ({"text": "priority"}, []),
        ({"text": "acknowledged"}, []),
    ],
)
def test_filters(mixed, wanted, expected):
    assert numbers(mixed, **wanted) == expected


@pytest.mark.parametrize("where", ["memory", "store", "archive"])
def test_text_is_found_in_any_body_or_header_value(world, where):
    client, persistent = world.connect(), str(where != "memory").lower()
    large = b"\xff\0" * (1 << 20) + b"100%_Deep\\" + b"x" * 100
    client.send("/queue/q,/queue/r", large, n=0, persistent=persistent)
    client.send("/queue/q", "żółw", n=1, link="http://a/b\nc", persistent=persistent)
    if where == "archive":
        settle(world)
        settle(world, "/queue/r")
    assert numbers(world, text="100%_deep\\") == [0, 0]
    assert b"100%_Deep" in search(world, text="deep").items[0].preview
    assert numbers(world, text="100%%") == []
    assert numbers(world, text="://a/b\nc") == numbers(world, text="ół") == [1]


def test_messages_in_flight_are_told_apart(world):
    world.fill(5)
    world.consumer(prefetch=2)
    assert numbers(world, state="in-flight") == [1, 0]
    assert numbers(world, state="in-flight", text="persistent") == []
    assert numbers(world, state="ready") == [4, 3, 2]


def test_times_are_those_of_arrival_or_of_settling(world):
    start = world.clock.wall()
    world.fill(2)
    world.wait(10)
    world.run("purge", Selection(selector="n = 0"))
    assert numbers(world, until=start + 5) == [1]
    assert numbers(world, since=start + 5) == [0]


@pytest.mark.parametrize("header", ["message-id", "correlation-id"])
def test_an_id_is_answered_at_once_and_the_rest_follows(world, short_reads, header):
    client = world.connect()
    client.send("/queue/q", "", {"correlation-id": "order-4711"}, n=0)
    (got,) = settle(world)
    world.fill(30)
    client.send("/queue/q", f"about {got.headers[header]}.", n=99)
    world.fill(30)
    settle(world)
    first, *rest = pages(world, 100, patience=0, text=got.headers[header])
    assert [copy.id for copy in first.items] == [got.headers["message-id"]]
    assert [copy.headers["n"] for page in rest for copy in page.items] == ["99"]


def test_an_id_does_not_find_those_that_begin_with_it(world):
    world.fill(12)
    first = settle(world)[0].headers["message-id"]
    assert first.endswith("-1") and numbers(world, text=first) == [0]


def test_more_messages_with_one_correlation_id_than_fit_a_page(world):
    world.fill(9, "/queue/q", {"correlation-id": "same"})
    settle(world)
    for limit in 4, 9:
        found = pages(world, limit, text="same")
        assert [int(copy.headers["n"]) for page in found for copy in page.items] == [
            *range(8, -1, -1)
        ]


def test_what_a_deleted_queue_or_a_topic_had_is_found(world):
    world.fill(2)
    settle(world)
    world.fill(1)
    world.operations.delete_queue("q", "alice")
    world.fill(1, "/topic/news")
    assert numbers(world, queue="q") == [1, 0]
    (copy,) = search(world, queue="/topic/news").items
    assert (copy.queue, copy.state) == ("topic,news", "published")
    assert search(world, queue=copy.queue).items == (copy,)


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"state": "done"}, "state must be one of"),
        ({"selector": "a ="}, "selector"),
        ({"text": "x" * 1001}, "the most is 1000"),
        ({"text": "\ud800"}, "not valid Unicode"),
        ({"since": 2, "until": 1}, "since is later"),
        ({"after": "12"}, "after is not one"),
        ({"limit": 0}, "limit must be"),
    ],
)
def test_bad_input_is_named(world, wanted, cause):
    with pytest.raises(Invalid, match=cause):
        search(world, **wanted)


def test_no_step_grows_with_the_number_of_messages_or_queues(world):
    world.fill(MANY, persistent="false")
    client = world.connect()
    for n in range(MANY):
        client.request("SEND", {"destination": f"/queue/{n}", "persistent": "false"})
    world.turn()
    search(world, text="absent")  # This compiles the statements.
    assert longest_step(world, lambda: search(world, text="absent")) < LONGEST_STEP
