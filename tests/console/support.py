"""A plain HTTP client for the console: it keeps cookies, and follows no redirect unasked."""

import base64
import html
import http.client
import json
import re
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from tests.support import PATIENCE


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def html(self):
        return self.body.decode()

    @property
    def text(self):
        """What a reader sees."""
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.html)).split())

    @property
    def json(self):
        assert self.headers.get_content_type() == "application/json"
        return json.loads(self.body)

    def links(self, attribute="href"):
        return [html.unescape(each) for each in re.findall(f' {attribute}="([^"]*)"', self.html)]


def queue_path(name):
    return "/queues/" + quote(name.removeprefix("/queue/"), safe="")


def basic(name, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()}


class Visitor:
    def __init__(self, console_url, tls=None):
        self.place = urlsplit(console_url)
        self.tls = tls
        self.cookie = None

    def dial(self):
        host, port = self.place.hostname, self.place.port
        if self.tls:
            return http.client.HTTPSConnection(host, port, timeout=PATIENCE, context=self.tls)
        return http.client.HTTPConnection(host, port, timeout=PATIENCE)

    def ask(self, method, path, body=None, headers=()):
        connection = self.dial()
        try:
            cookie = {"Cookie": self.cookie} if self.cookie else {}
            connection.request(method, path, body, {**cookie, **dict(headers)})
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        finally:
            connection.close()
        if "Set-Cookie" in reply.headers:
            self.cookie = reply.headers["Set-Cookie"].partition(";")[0]
        return reply

    def get(self, path, headers=()):
        return self.ask("GET", path, headers=headers)

    def follow(self, reply):
        assert reply.status == 303, reply.text
        return self.get(reply.headers["Location"])

    def post_form(self, path, **fields):
        form = {"Content-Type": "application/x-www-form-urlencoded", "Referer": self.place.geturl()}
        return self.ask("POST", path, urlencode(fields, doseq=True), form)

    def token(self, page="/send"):
        return re.search(r'name="csrf_token" value="([^"]+)"', self.get(page).html)[1]

    def submit(self, path, **fields):
        return self.post_form(path, csrf_token=self.token(), **fields)

    def sign_in(self, name, password, path="/sign-in"):
        return self.post_form(path, csrf_token=self.token("/sign-in"), name=name, password=password)

    def post_json(self, path, value, headers=()):
        headers = {"Content-Type": "application/json", **dict(headers)}
        return self.ask("POST", path, json.dumps(value), headers)

    def ready(self, queue):
        return self.get("/api/v1" + queue_path(queue)).json["ready"]
