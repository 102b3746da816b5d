"""`--vhost`, and the commands about hosts and nodes."""

import subprocess
import sys
from functools import partial

import pytest

from stompbroker._process import BrokerProcess


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("hosts"), "[host:shop]") as process:
        yield process


def over_stomp(broker, *words):
    command = [sys.executable, "-m", "stompbroker", *words, "--broker", broker.address]
    return subprocess.check_output(command)


def test_commands_keep_to_their_host(shell, hosted):
    usual = partial(shell, url=hosted.console_url)

    def shop(*words, **options):
        return usual(*words, "--vhost", "shop", **options)

    over_stomp(hosted, "send", "/queue/a", "first", "second", "--vhost", "shop")
    assert usual("queues").out == "No queues.\n"
    assert [each["ready"] for each in shop("status", "--json").json["queues"]] == [2]
    assert "first" in shop("search", "first").out

    large = b'{"body": "%b"}' % (b"x" * 1_100_000)
    assert usual("import", "a", stdin=shop("export", "a").data).status == 0
    assert shop("import", "a", stdin=large).status == 0
    assert shop("move", "a", "--all", "--to", "b", typed=b"y\n").out.startswith("Moved 3 ")
    assert [each["body"] for each in usual("export", "a").records] == ["first", "second"]
    assert over_stomp(hosted, "receive", "/queue/b", "--count=1", "--vhost=shop") == b"first\n"

    absent = usual("queues", "--vhost", "shp")
    assert absent == (4, b"", "stompbroker: there is no host 'shp'\n")


def test_one_broker_lists_its_hosts_and_has_no_nodes(shell, hosted):
    run = partial(shell, url=hosted.console_url)
    rows = [line.split() for line in run("hosts", "--vhost", "shop").out.splitlines()[1:]]
    assert rows == [["default", "serving", "-"], ["shop", "serving", "-"]]
    assert run("nodes").out == "No nodes.\n"
    refused = run("move-host", "shop", "--to", "b", "--yes")
    assert refused.status == 1 and "cluster" in refused.error
