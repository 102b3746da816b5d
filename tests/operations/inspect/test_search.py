import pytest

from stompbroker.admin.formats import brief

LONG = "x" * 100


def found(world, search):
    return [queue.name for queue in world.operations.queues(search=search).items]


@pytest.mark.parametrize(
    ("search", "names"),
    [
        (" /queue/orders.4 ", ["orders.4"]),
        ("/queue/orders.*", ["orders.4", "orders.5"]),
        ("/queue/orders.5,/queue/Straße", ["orders.5", "Straße"]),
        ("/topic/orders.*", []),
        ("queue", []),
        ("/queue/,", []),
        ("cafe\u0301", ["café.1", "cafe\u0301.2"]),
        ("CAFÉ", ["café.1", "cafe\u0301.2"]),
        ("STRASSE", ["Straße"]),
        ("two\\nlines", ["two\nlines"]),
        (brief(f"{LONG}.b"), [f"{LONG}.b"]),
    ],
)
def test_a_queue_is_found_by_what_a_reader_would_type_or_paste(world, search, names):
    plain = ["orders.4", "orders.5", "café.1", "cafe\u0301.2", "cafe", "Straße", "two\nlines"]
    for name in [*plain, f"{LONG}.a", f"{LONG}.b"]:
        world.fill(1, f"/queue/{name}")
    assert found(world, search) == names


def test_every_name_and_address_that_is_shown_finds_its_entry(world):
    client = world.connect({"client-id": "my app"})
    client.subscribe("/topic/t,/topic/u.>", {"activemq.subscriptionName": "s"})
    for destination in (
        "/temp-queue/replies",
        "/temp-topic/news",
        "/queue/a,/queue/b.*",
        "/queue/Consumer.A.VirtualTopic.>",
        "/topic/VirtualTopic.x",
    ):
        client.subscribe(destination)
    client.send("/topic/t", AMQ_SCHEDULED_DELAY=60_000)
    operations = world.operations
    for listing, identity, fields in (
        (operations.queues, "name", ("name", "destination", "topic")),
        (operations.topics, "name", ("name", "destination")),
        (operations.consumers, "id", ("id", "destination", "queue", "client_id")),
    ):
        for entry in listing().items:
            for text in filter(None, (getattr(entry, field) for field in fields)):
                results = [getattr(each, identity) for each in listing(search=text).items]
                assert getattr(entry, identity) in results, text
    (temporary,) = found(world, "/temp-queue/replies")
    assert temporary.startswith("remote-temp-queue,")
    (durable,) = operations.consumers(search="/durable/my%20app/s").items
    assert durable.kind == "durable"


@pytest.mark.parametrize("sort", ["name", "-name", "ready"])
def test_names_sort_as_in_a_dictionary_and_pages_miss_none(world, sort):
    order = ["Apple", "apple", "ecology", "économie", "ez", "Zebra"]
    for name in sorted(order):
        world.fill(1, f"/queue/{name}")
    names, after = [], None
    for _ in order:
        page = world.operations.queues(sort=sort, after=after, limit=1)
        names, after = names + [queue.name for queue in page.items], page.next
    assert (names, after) == (order[::-1] if sort == "-name" else order, None)
