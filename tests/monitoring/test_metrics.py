import os
import re
import signal
import time
from contextlib import closing

import pytest
from flask import Flask
from twisted.internet.task import Clock

from stompbroker.admin.metrics.process import ProcessMetrics
from stompbroker.admin.metrics.routes import create_metrics
from stompbroker.config import Settings
from stompbroker.operations import Operations
from tests.api.support import Api
from tests.api.test_metrics import samples
from tests.monitoring.prometheus import EXAMPLES, promtool
from tests.operations.support import OperatedWorld
from tests.support import wait_until

LAG = "stompbroker_reactor_lag_seconds"


@pytest.fixture(scope="module")
def three_hosts(tmp_path_factory):
    """The metrics of a process that serves two hosts, and stands by for a third."""
    settings = "[admin]\nwarn_after = 0s\n"
    with (
        closing(OperatedWorld(tmp_path_factory.mktemp("default"), settings)) as default,
        closing(OperatedWorld(tmp_path_factory.mktemp("shop"), settings)) as shop,
    ):
        default.fill(1)
        shop.fill(3)
        shop.wait(2)
        shop.consumer(prefetch=1)
        default.wait(2)
        away = Operations(Settings(), print)
        hosts = {"default": default.operations, "shop": shop.operations, "away": away}
        app = Flask(__name__)
        app.register_blueprint(create_metrics(lambda: hosts))
        return app.test_client().get("/metrics").data


def test_each_host_but_the_default_has_its_label(three_hosts):
    found = samples(three_hosts)
    assert found["stompbroker_queue_ready", "q"] == 1
    assert found["stompbroker_queue_ready", "q", "shop"] == 2
    assert found["stompbroker_warnings", "no-consumer"] == 1
    assert found["stompbroker_queue_wait_seconds_count",] == 0
    assert found["stompbroker_queue_wait_seconds_bucket", "1.0", "shop"] == 0
    assert found["stompbroker_queue_wait_seconds_bucket", "2.5", "shop"] == 1
    assert found["stompbroker_queue_wait_seconds_bucket", "+Inf", "shop"] == 1
    assert found["stompbroker_serving",] == found["stompbroker_serving", "shop"] == 1
    away = {key: value for key, value in found.items() if "away" in key}
    assert away == {("stompbroker_serving", "away"): 0}
    assert not any(key[0].startswith(("process_", LAG)) and "shop" in key for key in found)


def test_promtool_finds_no_fault_in_the_text(three_hosts):
    promtool("check", "metrics", text=three_hosts.decode())


def test_the_manual_names_every_metric(three_hosts):
    manual = (EXAMPLES.parents[1] / "docs/running/monitoring.md").read_text()
    names = re.findall(r"^# TYPE (?:stompbroker_)?(\w+)", three_hosts.decode(), re.MULTILINE)
    assert names
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_the_lag_is_how_late_a_timer_runs():
    reactor, metrics = Clock(), ProcessMetrics()
    metrics.watch(reactor)
    reactor.pump([0.1, 2.1, 0.1])
    found = samples("".join(metrics.text()).encode())
    assert found[f"{LAG}_sum",] == pytest.approx(2)
    assert (found[f"{LAG}_bucket", "0.0005"], found[f"{LAG}_count",]) == (2, 3)


def test_a_real_process_shows_its_own_figures_and_a_freeze(start_broker):
    broker = start_broker()

    def scrape():
        return samples(Api(broker).request("GET", "/metrics", root="").body)

    before = scrape()
    assert before["process_cpu_seconds_total",] > 0
    assert before["process_resident_memory_bytes",] > 10e6
    descriptors = len(os.listdir(f"/proc/{broker.pid}/fd"))
    assert before["process_open_fds",] == pytest.approx(descriptors, abs=3)
    broker.send_signal(signal.SIGSTOP)
    time.sleep(0.7)
    broker.send_signal(signal.SIGCONT)
    wait_until(lambda: scrape()[f"{LAG}_sum",] > before[f"{LAG}_sum",] + 0.5)
