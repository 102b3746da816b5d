"""Limits, each met by a connection that was open before the reload wherever it can be."""

import os
import socket

import pytest

from tests.production.reload.cases import case
from tests.production.reload.support import admitted, refusal
from tests.support import PATIENCE, wait_until

MB = 1024 * 1024


@case("limits", "max_body")
def open_connection_is_held_to_it(site, change):
    peer = site.connect()
    peer.send(site.queue, "x" * 11)
    change(10)
    assert "max_body" in refusal(peer, "SEND", {}, "x" * 11, destination=site.queue)
    peer = site.connect()
    change(11)
    peer.send(site.queue, "x" * 11)


@case("limits", "max_headers")
def too_many_headers(site, change):
    peer = site.connect()
    change(4)
    assert "max_headers" in refusal(peer, "SEND", dict.fromkeys("abc", 1), destination=site.queue)


@case("limits", "max_header_size")
def too_long_a_header(site, change):
    peer = site.connect()
    change(100)
    assert "max_header_size" in refusal(peer, "SEND", a="x" * 100, destination=site.queue)


@case("limits", "max_connections")
def new_connections_are_refused_and_open_ones_stay(site, change):
    peers = [site.connect(), site.connect()]
    change(1)
    assert not admitted(site.dial())
    for peer in peers:
        peer.send(site.queue)
    change(50)
    assert admitted(site.dial())


@case("host", "max_connections")
def only_that_host_is_full(site, change):
    site.add_user(hosts="shop")
    site.connect(login="alice", passcode="old")
    change(1)
    assert "max_connections" in refusal(site.dial(), "CONNECT", login="alice", passcode="old")
    assert admitted(site.dial())


@case("limits", "connect_timeout")
def silent_client_is_closed(site, change):
    change("100ms")
    assert "connect_timeout (0.1 s)" in site.dial().error()


@case("limits", "max_subscriptions")
def one_subscription_too_many(site, change):
    peer = site.consumer()
    change(1)
    assert "max_subscriptions" in refusal(peer, "SUBSCRIBE", id="2", destination=site.queue)


@case("limits", "max_destinations")
def no_new_destination(site, change):
    peer = site.consumer()
    change(1)
    assert "max_destinations" in refusal(peer, "SEND", destination=site.topic)


@case("limits", "max_transactions")
def one_transaction_too_many(site, change):
    peer = site.connect()
    peer.request("BEGIN", transaction="a")
    change(1)
    assert "max_transactions" in refusal(peer, "BEGIN", transaction="b")


@case("limits", "max_transaction_size")
def open_transaction_grows_too_large(site, change):
    peer = site.connect()
    peer.request("BEGIN", transaction="a")
    peer.send(site.queue, "x" * 2000, transaction="a")
    change("3KB")
    error = refusal(peer, "SEND", {}, "x" * 2000, destination=site.queue, transaction="a")
    assert "max_transaction_size" in error


@case("limits", "max_transaction_messages")
def open_transaction_cannot_commit(site, change):
    peer = site.connect()
    peer.request("BEGIN", transaction="a")
    for _ in range(2):
        peer.send(site.queue, transaction="a")
    change(1)
    assert "max_transaction_messages" in refusal(peer, "COMMIT", transaction="a")


@case("limits", "max_buffered")
def second_large_sender_waits_until_it_is_raised(site, change):
    first, second = site.connect(), site.connect()
    change("2MB")
    for peer in (first, second):
        peer.request("BEGIN", transaction="a")
    first.send(site.queue, "x" * 3 * MB, transaction="a")
    frame = f"SEND\ndestination:{site.topic}\nreceipt:r\n\n".encode() + b"x" * 40 * MB + b"\0"
    rest = memoryview(frame)
    second.link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
    second.link.settimeout(1)
    with pytest.raises(TimeoutError):
        while rest:
            rest = rest[second.link.send(rest) :]
    change("1GB")
    second.link.settimeout(PATIENCE)
    second.link.sendall(rest)
    second.expect("RECEIPT")


@case("limits", "max_selector_length")
def too_long_a_selector(site, change):
    peer = site.consumer(selector="a = 1 AND b = 2")
    change(5)
    wanted = {"id": "2", "destination": site.queue, "selector": "a = 1 AND b = 2"}
    assert "max_selector_length" in refusal(peer, "SUBSCRIBE", wanted)


@case("limits", "max_selector_depth")
def too_deep_a_selector(site, change):
    peer = site.consumer(selector="((((a = 1))))")
    change(2)
    wanted = {"id": "2", "destination": site.queue, "selector": "((((a = 1))))"}
    assert "max_selector_depth" in refusal(peer, "SUBSCRIBE", wanted)


@case("limits", "max_groups")
def idle_groups_are_forgotten(site, change):
    peer = site.consumer()
    for number in range(20):
        if number == 10:
            assert site.figure("groups") == 10
            change(3)
        peer.send(site.queue, JMSXGroupID=number)
        peer.ack(peer.receive())
    assert site.figure("groups") <= 3


@case("limits", "max_dedup_ids")
def duplicates_are_still_found(site, change):
    """Whether memory or the store found a duplicate cannot be seen from outside."""
    assert not site.is_duplicate(0)
    change(2)
    found = [site.is_duplicate(number) for number in [*range(5), *range(5)]]
    assert found == [True] + [False] * 4 + [True] * 5


@case("limits", "idle_destination_timeout")
def idle_queue_is_forgotten(site, change):
    site.consumer().disconnect()
    assert site.has_queue(site.queue)
    change("100ms")
    wait_until(lambda: not site.has_queue(site.queue))


@case("broker", "memory_limit")
def messages_leave_memory(site, change):
    site.send(*["x" * 100_000] * 30, persistent="false")
    assert site.api.get("/overview")["memory_used"] > 2 * MB
    change("1MB")
    wait_until(lambda: site.api.get("/overview")["memory_used"] <= MB)
    site.api.post(f"/queues/{site.name}/delete")


@case("host", "memory_limit")
def only_that_hosts_limit_moves(site, change):
    change("1MB")
    assert site.overview("shop")["memory_limit"] == MB
    assert site.overview()["memory_limit"] == 128 * MB


@case("store", "max_size")
def full_store_refuses_until_it_is_raised(site, change):
    peer = site.connect()
    change("1MB")
    assert "max_size" in refusal(peer, "SEND", {}, os.urandom(2 * MB), destination=site.queue)
    change("1GB")
    site.send(os.urandom(2 * MB))


@case("host", "max_size")
def only_that_hosts_store_is_full(site, change):
    site.add_user(hosts="shop")
    peer = site.connect(login="alice", passcode="old")
    change("1MB")
    assert "max_size" in refusal(peer, "SEND", {}, os.urandom(2 * MB), destination=site.queue)
    site.send(os.urandom(2 * MB))


@case("store", "archive_size")
def archive_is_trimmed(site, change):
    site.reload(f"queue:{site.name}", retain="1h")
    peer = site.consumer()
    for _ in range(10):
        peer.send(site.queue, os.urandom(10_000))
        peer.ack(peer.receive())
    assert site.archived() == 10
    change("30KB")
    wait_until(lambda: site.archived() <= 3)
