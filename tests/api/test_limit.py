import pytest

from tests.api.support import Api, route
from tests.support import wait_until


def test_a_limit_caps_consumers_at_once_and_outlasts_a_restart(start_broker, connect):
    broker = start_broker("[queue:jobs]\nmax_prefetch = 4")
    api, worker = Api(broker), connect(broker)
    for _ in range(10):
        worker.send("/queue/jobs")
    worker.subscribe("/queue/jobs", prefetch=500)
    held = [worker.receive() for _ in range(4)]
    limited = api.post("/queues/jobs/limit", max_prefetch=1)
    assert (limited["max_prefetch"], limited["limited"], limited["in_flight"]) == (1, True, 4)
    assert "set max_prefetch of '/queue/jobs' to 1" in broker.log()
    for message in held:
        worker.ack(message)
    wait_until(lambda: api.get("/queues/jobs")["acknowledged"] == 4)
    assert api.get("/queues/jobs")["in_flight"] == 1

    broker.kill()
    broker.start()
    api, worker = Api(broker), connect(broker)
    worker.subscribe("/queue/jobs", prefetch=500)
    worker.receive()
    found = api.get("/queues/jobs")
    assert (found["in_flight"], found["policy"]["max_prefetch"]) == (1, 1)

    assert api.post("/queues/jobs/limit", max_prefetch="auto")["max_prefetch"] == "auto"
    assert api.items("/consumers")[0]["auto_prefetch"]
    lifted = api.post("/queues/jobs/limit", max_prefetch=None)
    assert (lifted["max_prefetch"], lifted["limited"]) == (4, False)
    wait_until(lambda: api.get("/queues/jobs")["in_flight"] == 4)


@pytest.mark.parametrize(
    "given",
    [{}, {"prefetch": 1}, *({"max_prefetch": bad} for bad in (0, -1, 1.5, True, "1", [], 2**31))],
)
def test_a_bad_limit_is_refused_and_changes_nothing(api, peer, queue, given):
    peer.send(queue)
    assert "max_prefetch" in api.post(route(queue, "limit"), 400, **given)["error"]
    assert not api.get(route(queue))["limited"]


def test_a_queue_that_does_not_exist_cannot_be_limited(api):
    assert "no queue" in api.post("/queues/nowhere/limit", 404, max_prefetch=1)["error"]
