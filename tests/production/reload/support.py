"""A real broker whose settings file a test edits and reloads."""

import json
import uuid
from contextlib import ExitStack

from stompbroker._process import BrokerProcess
from stompbroker.passwords import hash_password
from tests.api.support import Api, route
from tests.console.support import Visitor
from tests.support import transports
from tests.support.peer import Peer

OLD, NEW = hash_password("old"), hash_password("new")
ALL_RIGHTS = {"send": "/queue/>, /topic/>", "subscribe": "/queue/>, /topic/>"}


class Site:
    """Every listener is on. `sections` is what the file holds, by header and key."""

    def __init__(self, folder, **more):
        self.certificates = transports.Certificates(folder)
        listeners = ("listen", "tls_listen", "websocket_listen", "websocket_tls_listen")
        self._base = {
            "broker": dict.fromkeys(listeners, "127.0.0.1:0")
            | {"tls_certificate": folder / "chain.pem", "tls_key": folder / "key.pem"}
            | {"allow_anonymous": "yes"},
            "admin": {"listen": "127.0.0.1:0"},
            "user:root": {"password_hash": OLD, "console": "admin", "hosts": "*"},
        }
        for header, keys in more.items():
            self._base[header] = self._base.get(header, {}) | keys
        self._begin()
        self.broker = BrokerProcess(folder, self._text())
        self.broker.environment.clear()  # The file alone says where it listens.

    def _begin(self):
        self.sections = {header: dict(keys) for header, keys in self._base.items()}
        self.name = uuid.uuid4().hex
        self.queue, self.topic = f"/queue/{self.name}", f"/topic/{self.name}"
        self._peers = ExitStack()

    def reset(self):
        self._peers.close()
        self._begin()
        self.reload()

    def _text(self):
        return "".join(
            f"[{header}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())
            for header, keys in self.sections.items()
        )

    @property
    def api(self):
        return Api(self.broker, "root:old")

    def edit(self, header, **keys):
        self.sections.setdefault(header, {}).update(keys)
        self.broker.config_file.write_text(self._text())

    def try_reload(self):
        return self.api.request("POST", "/reload", json.dumps({}))

    def reload(self, header="broker", **keys):
        self.edit(header, **keys)
        reply = self.try_reload()
        assert reply.status == 200, reply
        return reply.json

    def add_user(self, name="alice", **keys):
        self.reload(f"user:{name}", **{"password_hash": OLD} | ALL_RIGHTS | keys)

    def visitor(self, tls=None):
        return Visitor(self.broker.console_url, tls)

    def dial(self, transport="stomp", tls=None, **options):
        tls = tls or self.certificates.client_context()
        return self._peers.enter_context(transports.dial(self.broker, transport, tls, **options))

    def connect(self, headers=(), **more):
        return self.dial().connect(headers, **more)

    def consumer(self, destination=None, **options):
        peer = self.connect()
        peer.subscribe(destination or self.queue, **options)
        return peer

    def send(self, *bodies, **headers):
        with Peer.dial(self.broker.port) as peer:
            peer.connect()
            for body in bodies:
                peer.send(self.queue, body, headers)

    def is_duplicate(self, dedup_id):
        peer = self.connect()
        headers = {"destination": self.queue, "stompbroker.dedup-id": dedup_id, "receipt": "r"}
        peer.write("SEND", headers)
        return "duplicate" in peer.expect("RECEIPT").headers

    def figure(self, name, destination=None):
        return self.api.get(route(destination or self.queue))[name]

    def overview(self, host=None):
        return self.api.get(f"/hosts/{host}/overview" if host else "/overview")

    def archived(self):
        found = self.api.items("/search", queue=self.name)
        return sum(each["state"] == "acknowledged" for each in found)

    def has_queue(self, destination):
        return self.api.request("GET", route(destination)).status == 200

    def warnings(self):
        return [each["kind"] for each in self.api.items("/warnings", queue=self.name)]


def refusal(peer, command, headers=(), body=b"", **more):
    peer.write(command, headers, body, receipt="refused", **more)
    return peer.error()


def admitted(peer, **headers):
    """False also if TLS refuses the client, which shows only once it writes or reads."""
    try:
        peer.write("CONNECT", headers)
        frame = peer.read()
    except OSError:
        return False
    return frame is not None and frame.command == "CONNECTED"
