"""Virtual hosts over STOMP, on both databases."""

# ruff: noqa: F811
import json

import pytest

from stompbroker.passwords import hash_password
from tests.api.support import Api
from tests.faults.conftest import postgres_server, postgres_store, postgres_url, sqlite_store, store  # noqa: F401
from tests.faults.group import Member
from tests.faults.support import MB, Store, assert_flows, drain
from tests.postgres import run_sql
from tests.support import wait_until
from tests.support.peer import Peer

HOSTS = "[host:shop]\n[host:lab]\n"
USER = f"password_hash = {hash_password('pw')}\nsend = /queue/>\nsubscribe = /queue/>\n"


def texts(peer, queue):
    return [message.text for message in drain(peer, queue)]


def refusal(broker, **headers):
    with Peer.dial(broker.port) as peer:
        peer.write("CONNECT", headers)
        return peer.error()


def reload(broker, settings):
    broker.config_file.write_text(settings)
    return Api(broker).post("/reload")


def test_nothing_is_shared_and_all_outlasts_a_restart(store, start_broker, connect, queue, topic):
    broker = start_broker(store.settings + HOSTS)
    peers = {
        host: connect(broker, {"client-id": "same"}, host=host) for host in ("shop", "/lab", "x")
    }
    for host, peer in peers.items():
        peer.subscribe(topic)
        peer.send(queue, host)
    for host, peer in peers.items():
        peer.send(topic, host)
    for host, peer in peers.items():
        assert peer.receive().text == host
    (shop := peers["shop"]).subscribe(queue)
    shop.nack(shop.receive(), requeue="false")
    broker.kill()
    broker.start()
    found = {
        host: [texts(connect(broker, host=host), each) for each in (queue, "/queue/ActiveMQ.DLQ")]
        for host in ("shop", "lab", "default")
    }
    assert found == {"shop": [[], ["shop"]], "lab": [["/lab"], []], "default": [["x"], []]}


def test_a_user_gets_only_its_own_hosts(start_broker, connect, queue):
    users = f"[user:ann]\n{USER}hosts = lab, shop\n[user:bob]\n{USER}"
    broker = start_broker(f"[broker]\nallow_anonymous = yes\n{HOSTS}{users}")
    ann, bob = ({"login": name, "passcode": "pw"} for name in ("ann", "bob"))
    connect(broker, ann, host="broker.example.com").send(queue, "to the first")
    assert texts(connect(broker, ann, host="shop"), queue) == texts(connect(broker), queue) == []
    assert texts(connect(broker, ann, host="lab"), queue) == ["to the first"]
    assert refusal(broker, host="default", **ann) == "user 'ann' may not use the host 'default'"
    assert refusal(broker, host="/shop", **bob) == "user 'bob' may not use the host 'shop'"
    assert "an anonymous client may not" in refusal(broker, host="shop")
    assert refusal(broker, host="shop", login="bob", passcode="no") == "wrong login or passcode"


def test_one_hosts_limits_stop_no_other(store, start_broker, connect, queue):
    limits = "[host:shop]\nmax_size = 16MB\n[host:lab]\nmax_connections = 1\n"
    broker = start_broker(f"{store.settings}[log]\nformat = json\n{limits}")
    shop, lab = connect(broker, host="shop"), connect(broker, host="lab")
    with pytest.raises(AssertionError, match="max_size"):
        for _ in range(200):
            shop.send(queue, bytes(range(256)) * (MB // 256))
    assert "max_connections (1)" in refusal(broker, host="lab")
    assert_flows(lab, queue)
    assert_flows(connect(broker), queue)
    records = [json.loads(line) for line in broker.log().splitlines()]
    assert {each.get("host") for each in records if "max_size" in each["message"]} == {"shop"}


def test_a_reload_adds_a_host_and_removing_it_keeps_its_data(store, start_broker, connect, queue):
    broker = start_broker(store.settings)
    bystander = connect(broker)
    reload(broker, store.settings + HOSTS)
    (shop := connect(broker, host="shop")).send(queue, "kept")
    reload(broker, store.settings)
    assert shop.read() is None
    assert texts(connect(broker, host="shop"), queue) == []
    reload(broker, store.settings + HOSTS)
    assert texts(connect(broker, host="shop"), queue) == ["kept"]
    assert_flows(bystander, queue)


@pytest.mark.parametrize(("file", "damaged"), [("store.shop.db", "shop"), ("store.db", "default")])
def test_a_damaged_file_stops_no_other_host(
    sqlite_store, start_broker, connect, queue, file, damaged
):
    (path := sqlite_store.path.with_name(file)).write_bytes(b"not a database" * 1000)
    broker = start_broker(sqlite_store.settings + HOSTS)
    assert_flows(connect(broker, host="lab"), queue)
    assert f"the host {damaged} is not served: " in broker.log()
    assert f"the host {damaged} is not being served" in refusal(broker, host=damaged)
    path.unlink()
    reload(broker, sqlite_store.settings + HOSTS)
    assert_flows(connect(broker, host=damaged), queue)


def test_the_log_names_the_host(start_broker, connect, queue):
    broker = start_broker(HOSTS)
    for host in ("shop", "default"):
        connect(broker, host=host).send(queue)
        Api(broker).post(f"/hosts/{host}/queues/{queue.removeprefix('/queue/')}/pause")
    paused = [line for line in broker.log().splitlines() if "paused" in line]
    assert ["[shop]: " in line for line in paused] == [True, False]


def test_a_standby_takes_over_every_host(postgres_store, tmp_path, connect, queue):
    postgres_store.settings += HOSTS
    with Member(tmp_path / "active", postgres_store) as active:
        active.wait_until_ready()
        connect(active, host="lab").send(queue, "kept")
        with Member(tmp_path / "standby", postgres_store) as standby:
            wait_until(lambda: "standing by" in standby.log())
            active.kill()
            standby.wait_until_ready()
            assert texts(connect(standby, host="lab"), queue) == ["kept"]


def test_a_schema_that_cannot_be_made_is_named(postgres_url, start_broker, connect, queue):
    role = postgres_url.rpartition("/")[2]
    run_sql(
        postgres_url,
        f"CREATE ROLE {role} LOGIN PASSWORD 'pw'; GRANT ALL ON SCHEMA public TO {role}",
    )
    settings = Store(f"postgresql://{role}:pw@{postgres_url.partition('@')[2]}").settings + HOSTS
    broker = start_broker(settings)
    assert "needs the schema public_host_shop, which this user may not create" in broker.log()
    run_sql(postgres_url, f"CREATE SCHEMA public_host_shop AUTHORIZATION {role}")
    reload(broker, settings)
    assert_flows(connect(broker, host="shop"), queue)
