"""The example rules and dashboard, in a real Prometheus that scrapes a real broker."""

import json
import re
from urllib.parse import urlsplit

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.config.warning_kinds import KINDS
from tests.monitoring.prometheus import EXAMPLES, alert_rules, example, promtool, running
from tests.support import wait_until
from tests.support.peer import Peer

DASHBOARD = json.loads((EXAMPLES / "dashboard.json").read_text())
VARIABLES = {each["name"]: each for each in DASHBOARD["templating"]["list"]}
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
SETTINGS = "[admin]\nwarn_after = 0s\n[queue:small]\nmax_length = 1\n"
HOSTS = {None, "shop"}

# A second scrape of the broker gives the series that a host named shop would.
AS_SHOP = [
    {"action": "keep", "source_labels": ["__name__"], "regex": "stompbroker_.*"},
    {"action": "drop", "source_labels": ["__name__"], "regex": ".*(reactor_lag|build_info).*"},
    {"target_label": "host", "replacement": "shop"},
    {"target_label": "job", "replacement": "stompbroker"},
]


def filled(expression, host=VARIABLES["host"]["allValue"]):
    """As Grafana fills in the variables."""
    values = {
        "$job": "stompbroker",
        "$instance": VARIABLES["instance"]["allValue"],
        "${host:pipe}": host,
        "$queue": VARIABLES["queue"]["query"],
        "$__rate_interval": "10m",
    }
    return re.sub(r"\$\w+|\${.*?}", lambda found: values[found[0]], expression)


def hosts_in(series):
    return {labels.get("host") for labels in series}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    with BrokerProcess(folder / "broker", SETTINGS) as broker, Peer.dial(broker.port) as peer:
        config = example("prometheus.yml")
        (job,) = config["scrape_configs"]
        job["scrape_interval"] = "1s"
        job["static_configs"][0]["targets"] = [urlsplit(broker.console_url).netloc]
        config["scrape_configs"].append(
            job | {"job_name": "shop", "metric_relabel_configs": AS_SHOP}
        )
        config["rule_files"] = [str(EXAMPLES / name) for name in config["rule_files"]]
        config["global"] = {"evaluation_interval": "1s"}
        peer.connect()
        peer.send("/queue/small")
        peer.subscribe("/queue/work")
        with running(folder, config) as server:
            wait_until(lambda: hosts_in(server.query("stompbroker_serving")) == HOSTS)
            peer.subscribe("/topic/news")
            for destination in ("/queue/work", "/topic/news"):
                peer.send(destination, persistent="true")
                peer.ack(peer.receive())
            with Peer.dial(broker.port) as refused:
                refused.connect().write("SEND", destination="/queue/small")
                refused.error()
            seen_twice = "rate(stompbroker_topic_enqueued_total[10m])"
            wait_until(lambda: hosts_in(server.query(seen_twice)) == HOSTS)
            yield server


def test_the_configuration_and_the_rules_are_valid():
    promtool("check", "config", "--lint-fatal", "prometheus.yml")


def test_the_rules_pass_their_unit_tests_and_each_fires_there():
    promtool("test", "rules", "alerts_test.yml")
    cases = [
        case for test in example("alerts_test.yml")["tests"] for case in test["alert_rule_test"]
    ]
    fired = {case["alertname"] for case in cases if case.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in alert_rules()}


def test_the_rules_name_only_metrics_and_kinds_that_exist(prometheus):
    text = " ".join(rule["expr"] for rule in alert_rules())
    names = set(re.findall(r"\b(?:stompbroker|process)_\w+", text))
    wait_until(lambda: names <= set(prometheus.ask("label/__name__/values")))
    named, excluded = (
        "|".join(re.findall(f'kind{sign}"(.*?)"', text)).split("|") for sign in ("=~?", "!~")
    )
    assert sorted(named) == sorted(excluded)
    assert set(named) < set(KINDS)


def test_real_trouble_raises_its_alerts_in_each_host(prometheus):
    for alert in (
        'alertname="StompbrokerMessagesRefusedOrDropped", alertstate="firing"',
        'alertname="StompbrokerMessagesStuck", kind="no-consumer"',
    ):
        query = f'ALERTS{{{alert}, destination="/queue/small"}}'
        wait_until(lambda query=query: hosts_in(prometheus.query(query)) == HOSTS)
    assert not prometheus.query('ALERTS{alertname="StompbrokerNotServing"}')
    rules = [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}


def test_every_query_of_the_dashboard_has_data_for_all_hosts_and_for_each(prometheus):
    query = VARIABLES["host"]["query"].removeprefix("query_result(").removesuffix(")")
    pattern = VARIABLES["host"]["regex"].strip("/").replace("(?<", "(?P<")
    found = [
        re.search(pattern, f'host="{each["host"]}"') for each in prometheus.query(filled(query))
    ]
    choices = {each["text"]: each["value"] for each in found}
    assert set(choices) == {"default", "shop"}
    for chosen, hosts in (
        (VARIABLES["host"]["allValue"], HOSTS),
        ("|".join(choices.values()), HOSTS),
        (choices["default"], {None}),
        (choices["shop"], {"shop"}),
    ):
        for expression in QUERIES:
            by_host = "by (host" in expression and not expression.startswith("min(")
            series = prometheus.query(filled(expression, chosen))
            assert hosts_in(series) == (hosts if by_host else {None}), (chosen, expression)


@pytest.mark.parametrize("name", ["job", "instance"])
def test_the_dashboard_offers_a_choice_of(prometheus, name):
    query = filled(VARIABLES[name]["query"])
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
    assert len(prometheus.ask(f"label/{label}/values", {"match[]": selector})) == 1
