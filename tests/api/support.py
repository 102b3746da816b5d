"""A plain HTTP client for a broker's API."""

import base64
import json
from contextlib import closing
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def route(destination, *more):
    """A queue's route, from its address."""
    parts = (destination.removeprefix("/queue/"), *more)
    return "/queues/" + "/".join(quote(part, safe="") for part in parts)


class Api:
    def __init__(self, broker, login=None):
        self._host = urlsplit(broker.console_url).netloc
        self._headers = {"Content-Type": "application/json"}
        if login is not None:
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"

    def request(self, method, path, body=None, root="/api/v1"):
        with closing(HTTPConnection(self._host, timeout=60)) as connection:
            connection.request(method, root + path, body, self._headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, **query):
        reply = self.request("GET", f"{path}?{urlencode(query)}")
        assert reply.status == 200, reply
        return reply.json

    def items(self, path, **query):
        return self.get(path, **query)["items"]

    def post(self, path, status=200, **fields):
        reply = self.request("POST", path, json.dumps(fields))
        assert reply.status == status, reply
        return reply.json
