"""Trouble with one host must not reach the clients of another."""

import signal
from concurrent.futures import ThreadPoolExecutor

from stompbroker.admin.hosting import THREADS
from stompbroker.cluster.turnstile import MOST_TRYING
from tests.cluster.support import declare
from tests.console.hosts.support import user
from tests.hosts.test_separation import refusal
from tests.support import wait_until


def test_requests_for_a_frozen_nodes_host_leave_threads_for_the_others(cluster):
    one, two = cluster.start(["one", "two"], declare("shop"))
    one.take("default")
    two.take("shop")

    def ask(_):
        return one.api.request("GET", "/hosts/shop/overview")

    with ThreadPoolExecutor(THREADS) as pool:
        assert {reply.status for reply in pool.map(ask, range(THREADS))} == {200}
        two.send_signal(signal.SIGSTOP)
        try:
            replies = list(pool.map(ask, range(THREADS)))
        finally:
            two.kill()
    refused_early = [reply for reply in replies if b"cannot be reached just now" in reply.body]
    assert len(refused_early) >= THREADS - MOST_TRYING


def test_a_host_that_only_another_node_declares_is_not_mistaken_for_default(cluster, connect):
    users = user("root", "*") + user("ann", "default")
    stale = cluster.add("stale", users, login="root:pw")
    cluster.add("fresh", declare("shop") + users, login="root:pw")
    wait_until(lambda: "stale lacks shop" in stale.log())
    wanted = {"host": "shop", "passcode": "pw"}
    assert "settings lack the host 'shop'" in refusal(stale, login="root", **wanted)
    assert "may not use the host 'shop'" in refusal(stale, login="ann", **wanted)
    connect(stale, login="root", host="broker.example.com", passcode="pw")
