"""Debian's Prometheus and promtool, and the files in examples/monitoring."""

import json
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import yaml

from tests.support import free_port, need_program, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples" / "monitoring"


def example(name):
    return yaml.safe_load((EXAMPLES / name).read_text())


def alert_rules():
    return [rule for group in example("alerts.yml")["groups"] for rule in group["rules"]]


def promtool(*arguments, text=""):
    command = [need_program("promtool"), *arguments]
    result = subprocess.run(command, cwd=EXAMPLES, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


class Prometheus:
    def __init__(self, address):
        self.address = address

    def _get(self, path):
        with closing(HTTPConnection(self.address, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()

    def is_ready(self):
        try:
            return self._get("/-/ready")[0] == 200
        except ConnectionError:
            return False

    def ask(self, route, parameters=()):
        status, body = self._get(f"/api/v1/{route}?{urlencode(parameters)}")
        assert status == 200, (parameters, body)
        return json.loads(body)["data"]

    def query(self, expression):
        """The labels of each series that has a number."""
        series = self.ask("query", {"query": expression})["result"]
        return [each["metric"] for each in series if each["value"][1] != "NaN"]


@contextmanager
def running(folder, config):
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    server = Prometheus(f"127.0.0.1:{free_port()}")
    command = [need_program("prometheus"), "--config.file=prometheus.yml", "--log.level=warn"]
    command += [f"--web.listen-address={server.address}", "--storage.tsdb.path=data"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            wait_until(server.is_ready)
            yield server
        finally:
            process.kill()
