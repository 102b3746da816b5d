"""Hosts spread, move and are taken over."""

import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.support import all_served, declare
from tests.faults.support import drain
from tests.postgres import run_sql
from tests.support import wait_until

HOSTS = declare("one", "two", "three", "four", "five")
GENTLE = "[broker]\ndrain_timeout = 60s\n"


def load(node):
    return sorted(Counter(all_served(node).values()).values())


def test_hosts_spread_and_those_of_a_killed_node_are_taken_over(cluster, connect, queue):
    a, b, c = cluster.start("abc", HOSTS)
    wait_until(lambda: load(a) == [2, 2, 2])
    for host in (before := a.owners()):
        connect(a, host=host).send(queue, host)
    a.kill()
    for host in before:
        assert [message.text for message in drain(connect(b, host=host), queue)] == [host]
    after = c.owners()
    assert sorted(Counter(after.values()).items()) == [("b", 3), ("c", 3)]
    assert all(after[host] == node for host, node in before.items() if node != "a")
    a.start()
    assert load(a) == [2, 2, 2]


def test_a_move_disturbs_only_its_own_host_and_is_nobodys_crash(cluster, connect, queue):
    a = cluster.add("a", declare("one") + "[queue:>]\nmax_crashes = 1\n")
    b = cluster.add("b", declare("one") + "[queue:>]\nmax_crashes = 1\n")
    a.take("one"), a.take("default"), a.take("default")
    bystanders = [connect(node) for node in (a, b)]
    for source, target in ((a, b), (b, a), (a, b)):
        worker = connect(b, host="one")
        worker.send(queue, source.name)
        worker.subscribe(queue)
        assert worker.receive().text == "a"
        target.take("one")
        assert source.owners() == {"default": "a", "one": target.name}
        while (frame := worker.read()) is not None:
            assert frame.command == "MESSAGE"
    assert [message.text for message in drain(connect(a, host="one"), queue)] == list("aba")
    for peer in bystanders:
        peer.send(queue)


def test_a_move_that_cannot_be_made_says_why(cluster):
    a, b = cluster.add("a", declare("one")), cluster.add("b")
    assert "the live ones are a, b" in a.api.post("/hosts/one/move", 404, node="c")["error"]
    assert "do not declare the host one" in a.api.post("/hosts/one/move", 409, node="b")["error"]
    assert [node["lacks"] for node in b.api.items("/nodes")] == [[], ["one"]]
    for node in (a, b):
        wait_until(lambda node=node: "disagree on the hosts: b lacks one" in node.log())
    b.reload(declare("one"))
    a.reload("")
    assert all_served(b, ["a", "b"])["one"] == "b"


@pytest.mark.parametrize("stopped", ["owner", "front"])
def test_a_node_that_stops_waits_for_the_acks_of_its_clients(cluster, connect, queue, stopped):
    nodes = {name: cluster.add(name, GENTLE) for name in ("owner", "front")}
    worker = connect(nodes["front"])
    worker.send(queue, "first")
    worker.subscribe(queue, prefetch=1)
    first = worker.receive()
    worker.send(queue, "second")
    leaving = nodes.pop(stopped)
    (staying,) = nodes.values()
    leaving.send_signal(signal.SIGTERM)
    wait_until(lambda: any(node["leaving"] for node in staying.api.items("/nodes")))
    wait_until(lambda: staying.api.items("/consumers")[0]["state"] != "full")
    worker.ack(first)
    assert worker.read() is None
    assert leaving.stop() == 0
    (left,) = drain(connect(staying), queue)
    assert (left.text, left.headers.get("redelivered")) == ("second", None)


def test_a_second_interrupt_ends_the_wait_for_a_relayed_clients_acks(cluster, connect, queue):
    owner, front = cluster.add("owner", GENTLE), cluster.add("front", GENTLE)
    worker = connect(front)
    worker.send(queue, "held")
    worker.subscribe(queue)
    worker.receive()
    front.send_signal(signal.SIGINT)
    wait_until(lambda: any(node["leaving"] for node in owner.api.items("/nodes")))
    front.send_signal(signal.SIGINT)
    wait_until(lambda: not front.running)
    assert worker.read() is None


def test_a_node_whose_row_is_deleted_enters_the_roster_again(cluster):
    a, _ = cluster.start("ab")
    run_sql(cluster.url, "DELETE FROM cluster_nodes WHERE name = 'b'")
    wait_until(lambda: [node["name"] for node in a.api.items("/nodes")] == ["a", "b"])


def test_the_clients_of_a_frozen_node_are_let_go(cluster, connect, queue):
    a, b = cluster.add("a", declare("one")), cluster.add("b", declare("one"))
    a.take("default"), b.take("one")
    to_frozen, through_frozen = connect(b), connect(a, host="one")
    through_frozen.send(queue, "job")
    through_frozen.subscribe(queue)
    through_frozen.receive()
    a.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(b.api.request, "GET", "/overview")
        assert to_frozen.read() is None
        assert asking.result().status in (200, 503)
    (other := connect(b, host="one")).subscribe(queue)
    assert other.receive().text == "job"
    assert set(all_served(b, ["b"]).values()) == {"b"}
    a.send_signal(signal.SIGCONT)
    wait_until(lambda: load(b) == [1, 1])


def test_all_is_served_again_after_postgresql_restarts(cluster, postgres_server, connect, queue):
    a, b = cluster.start("ab", HOSTS)
    connect(a, host="two").send(queue, "kept")
    postgres_server.stop()
    try:
        for node in (a, b):
            wait_until(lambda node=node: node.api.request("GET", "/healthz", root="").status == 503)
        wait_until(lambda: a.api.request("GET", "/overview").status == 503)
        assert "the store" in a.api.request("GET", "/healthz", root="").json["cause"]
    finally:
        postgres_server.start()
    wait_until(lambda: load(a) == load(b) == [3, 3])
    assert [message.text for message in drain(connect(b, host="two"), queue)] == ["kept"]


def test_a_second_node_of_one_name_stands_by(cluster, tmp_path):
    first = cluster.add("a")
    cluster.folder = tmp_path / "other"
    second = cluster.add("a", wait=False)
    wait_until(lambda: "another node is named a" in second.log())
    first.stop()
    second.wait_until_ready()
    assert second.owners() == {"default": "a"}


def test_a_broken_host_is_named_and_stops_no_other(cluster, connect, queue):
    run_sql(cluster.url, "CREATE SCHEMA public_host_one; CREATE TABLE public_host_one.messages ()")
    a, b = cluster.start("ab", declare("one"))
    wait_until(lambda: a.api.items("/hosts")[1]["state"] == "failed")
    reply = b.api.request("GET", "/hosts/one/overview")
    assert reply.status == 503 and "another program's table" in reply.json["error"]
    connect(a).send(queue)
    run_sql(cluster.url, "DROP TABLE public_host_one.messages")
    b.reload(declare("one"))
    connect(a, host="one").send(queue)


def test_a_node_needs_one_connection_and_one_for_each_host(cluster):
    cluster.start("ab", HOSTS)
    count = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    count += " AND application_name LIKE 'stompbroker%'"
    wait_until(lambda: run_sql(cluster.url, count) == [(2 + 6,)])
