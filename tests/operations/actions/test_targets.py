import pytest

from stompbroker.operations import Invalid

DURABLE = {"activemq.subscriptionName": "prices"}


def durable(world, client_id):
    visitor = world.connect({"client-id": client_id})
    visitor.subscribe("/topic/t", DURABLE)
    return visitor


@pytest.mark.parametrize(
    "to", ["/durable/app/prices", "durable,app/prices", " /durable/app/prices "]
)
def test_a_durable_subscription_takes_moves_and_sends_by_any_shown_name(world, to):
    app, other = durable(world, "app"), durable(world, "other")
    world.fill(1)
    assert world.operations.new_addresses(to) == ()
    assert world.run("move", to=to).to == "durable,app/prices"
    world.operations.send(to, {}, b"sent", "alice")
    moved, sent = app.take()
    assert (moved.text, sent.text, sent.headers["destination"]) == ("0", "sent", "/topic/t")
    assert other.take() == []
    assert len(world.operations.queues().items) == 3


@pytest.mark.parametrize(
    "to", ["/durable/app/pirces", "durable,app/x", "/scheduled/topic/t", "scheduled,topic/u"]
)
def test_an_address_that_no_plain_queue_can_have_never_makes_one(world, to):
    world.fill(1)
    world.fill(1, "/topic/t", AMQ_SCHEDULED_DELAY=60_000)
    with pytest.raises(Invalid):
        world.run("move", to=to)
    with pytest.raises(Invalid):
        world.operations.send(to, {}, b"", "alice")
    assert len(world.operations.queues().items) == 2


@pytest.mark.parametrize(
    ("name", "pasted"), [("caf\xe9", "cafe\u0301"), ("a\u200bb", r"/queue/a\u200bb"), ("x", "x ")]
)
def test_a_name_is_found_as_a_page_shows_it(world, name, pasted):
    world.fill(1, f"/queue/{name}")
    world.operations.send(pasted, {}, b"", "alice")
    assert [(each.name, each.ready) for each in world.operations.queues().items] == [(name, 2)]


def test_a_temporary_queue_takes_a_send_by_its_name(world):
    owner = world.consumer("/temp-queue/replies")
    (queue,) = world.operations.queues().items
    world.operations.send(queue.name, {}, b"hello", "alice")
    assert owner.texts() == ["hello"]


def test_a_new_address_is_known_before_it_is_made(world):
    world.fill(1, "/queue/orders")
    world.consumer("/topic/prices")

    def new(text):
        return [(each.address, each.nearest) for each in world.operations.new_addresses(text)]

    assert new("orders") == new("/topic/prices") == new("a.>") == new("") == []
    assert new("ordres") == [("/queue/ordres", "/queue/orders")]
    assert new("prices") == [("/queue/prices", "/topic/prices")]
    assert new("orders,/topic/else") == [("/topic/else", None)]
