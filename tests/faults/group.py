"""Brokers that share a PostgreSQL database."""

import json
from contextlib import contextmanager
from http.client import HTTPConnection

from stompbroker._process import BrokerProcess
from tests.faults.support import accepts_connections
from tests.support import PATIENCE, free_port, wait_until


class Member(BrokerProcess):
    """Its ports are chosen beforehand, since a standby announces none."""

    def __init__(self, folder, store):
        self.stomp_port, self.console_port = free_port(), free_port()
        environment = {
            "STOMPBROKER_BROKER_LISTEN": f"127.0.0.1:{self.stomp_port}",
            "STOMPBROKER_ADMIN_LISTEN": f"127.0.0.1:{self.console_port}",
        }
        super().__init__(folder, store.settings, environment=environment)

    def __enter__(self):
        return self.start(wait=False)

    def serves(self):
        return accepts_connections(self.stomp_port)

    def health(self):
        connection = HTTPConnection("127.0.0.1", self.console_port, timeout=PATIENCE)
        try:
            connection.request("GET", "/healthz")
            response = connection.getresponse()
            return response.status, json.load(response)["status"]
        finally:
            connection.close()


@contextmanager
def active_and_standby(folder, store):
    with Member(folder / "active", store) as active:
        active.wait_until_ready()
        with Member(folder / "standby", store) as standby:
            wait_until(lambda: "standing by" in standby.log())
            yield active, standby
