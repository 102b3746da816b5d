"""Dialects and exchanges, each changed for a connection that is open."""

from tests.production.reload.cases import case

ALICE = {"login": "alice", "passcode": "old"}


def _becomes_rabbitmq(site, change, peer):
    """Only there does /amq/queue/NAME name the queue."""
    peer.subscribe(site.queue, prefetch=0, id="s")
    peer.send(f"/amq{site.queue}", "elsewhere")
    change("rabbitmq")
    peer.send(f"/amq{site.queue}", "here")
    assert [each.text for each in peer.pull("s", 2)] == ["here"]


@case("broker", "dialect")
def anonymous_connection_follows(site, change):
    _becomes_rabbitmq(site, change, site.connect())


@case("host", "dialect")
def connection_to_that_host_follows(site, change):
    site.add_user(hosts="shop")
    _becomes_rabbitmq(site, change, site.connect(ALICE))


@case("user", "dialect")
def users_connection_follows(site, change):
    site.add_user()
    _becomes_rabbitmq(site, change, site.connect(ALICE))


def _routed(site, peer, key):
    """Whether a message with this key reaches the site's queue."""
    peer.send(f"/exchange/{site.name}/{key}")
    return bool(site.has_queue(site.queue) and site.figure("ready"))


@case("exchange", "bindings")
def new_binding_routes(site, change):
    site.edit("broker", dialect="rabbitmq")
    change(f"a -> {site.name}")
    peer = site.connect()
    assert not _routed(site, peer, "b")
    change(f"b -> {site.name}")
    assert _routed(site, peer, "b")


@case("exchange", "type")
def fanout_takes_any_key(site, change):
    site.edit("broker", dialect="rabbitmq")
    change("direct", bindings=f"a -> {site.name}")
    peer = site.connect()
    assert not _routed(site, peer, "b")
    change("fanout")
    assert _routed(site, peer, "b")
