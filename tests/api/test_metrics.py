from prometheus_client.parser import text_string_to_metric_families

from tests.support import wait_until
from tests.support.idle_node import standby_app


def samples(text):
    families = text_string_to_metric_families(text.decode())
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_show_queues_and_warnings_whatever_their_names(api, peer):
    name = 'm"} 1\nforged{a="\\'
    peer.send(f"/queue/{name}", color="red")
    peer.subscribe(f"/queue/{name}", selector="color = 'blue'")
    peer.subscribe("/temp-queue/replies")

    def scrape():
        return samples(api.request("GET", "/metrics", root="").body)

    warning = "stompbroker_warning", f"/queue/{name}", "unmatched-messages"
    wait_until(lambda: warning in scrape())
    found = scrape()
    assert found["stompbroker_queue_ready", name] == 1
    assert found["stompbroker_queue_enqueued_total", name] == 1
    assert found["stompbroker_warnings", "unmatched-messages"] >= 1
    assert found["stompbroker_warnings", "slow-subscriber"] == 0
    assert found["stompbroker_serving",] == 1
    assert all(key[0].startswith(("stompbroker_", "process_")) for key in found)
    assert not any("replies" in key[-1] for key in found)


def test_a_serving_broker_is_healthy(api):
    reply = api.request("GET", "/healthz", root="")
    assert (reply.status, reply.json) == (200, {"status": "serving"})


def test_a_standby_says_so():
    app = standby_app()
    health = app.test_client().get("/healthz")
    assert (health.status_code, health.json) == (503, {"status": "standby"})
    found = samples(app.test_client().get("/metrics").data)
    of_the_process = "process_", "stompbroker_reactor_lag_", "stompbroker_build_info"
    others = {key: value for key, value in found.items() if not key[0].startswith(of_the_process)}
    assert others == {("stompbroker_serving",): 0}
