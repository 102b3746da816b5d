"""Bindings and declarations through a reload and a kill, on each kind of store."""

import signal

import pytest

from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.support import wait_until

SETTINGS = "[broker]\ndialect = rabbitmq\n[exchange:events]\nbindings = #.eu -> europe\n"
NAMED = {"x-queue-name": "latest", "durable": "true", "auto-delete": "false", "x-max-length": 1}


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    if request.param == "sqlite":
        return ""
    return f"[store]\nurl = {request.getfixturevalue('postgres_url')}\n"


def test_bindings_and_arguments_last(store, start_broker, connect):
    broker = start_broker(store + SETTINGS)
    peer = connect(broker)
    peer.request("UNSUBSCRIBE", id=peer.subscribe("/exchange/events/a.#.é", NAMED))
    peer.send("/exchange/events/a.eu", "before")
    broker.config_file.write_text(store + SETTINGS.replace("#.eu", "#.uk"))
    broker.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in broker.log())
    for key in "a.eu", "a.uk":
        peer.send(f"/exchange/events/{key}", key)

    broker.kill()
    peer = connect(broker.start())
    for key in "a.é", "a.b.é":
        peer.send(f"/exchange/events/{key}", key)
    for queue, wanted in ("europe", ["before", "a.uk"]), ("latest", ["a.b.é"]):
        reader = peer.subscribe(f"/amq/queue/{queue}", ack="auto", prefetch=0)
        assert [each.text for each in peer.pull(reader, 10)] == wanted
