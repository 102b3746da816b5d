"""Nodes on one PostgreSQL database."""

from contextlib import ExitStack, closing
from urllib.parse import urlsplit

from stompbroker._process import BrokerProcess
from tests.api.support import Api
from tests.cluster.cable import Cable
from tests.support import reserved_port, wait_until


def declare(*hosts):
    return "".join(f"[host:{name}]\n" for name in hosts)


class Node(BrokerProcess):
    """`cluster` is more lines for that section."""

    def __init__(self, folder, name, url, settings="", cluster="", login=None):
        self.name, self.login = name, login
        self._own = f"[store]\nurl = {url}\n[cluster]\nnode = {name}\n"
        self._own += cluster or "listen = 127.0.0.1:0\n"
        super().__init__(folder / name, self._own + settings)

    @property
    def api(self):
        return Api(self, self.login)

    def reload(self, settings):
        self.config_file.write_text(self._own + settings)
        return self.api.post("/reload")

    def owners(self):
        return {host["name"]: host["node"] for host in self.api.items("/hosts")}

    def take(self, host):
        assert self.api.post(f"/hosts/{host}/move", node=self.name)["node"] == self.name


class Cluster(ExitStack):
    def __init__(self, folder, url):
        super().__init__()
        self.folder, self.url = folder, url
        self.nodes = []

    def add(self, name, settings="", *, wait=True, url=None, **options):
        node = Node(self.folder, name, url or self.url, settings, **options)
        self.nodes.append(node)
        for listener in ("BROKER", "ADMIN"):
            node.environment[f"STOMPBROKER_{listener}_LISTEN"] = f"127.0.0.1:{self._reserve()}"
        node.start(wait=False)
        self.callback(node.stop)
        if wait:
            node.wait_until_ready()
        return node

    def _reserve(self):
        return self.enter_context(reserved_port())

    def add_with_cables(self, name, settings="", **options):
        """It reaches PostgreSQL by `to_database`, and other nodes reach it by `from_nodes`."""
        database_port, cluster_port = urlsplit(self.url).port, self._reserve()
        cables = [self.enter_context(closing(Cable(to))) for to in (database_port, cluster_port)]
        url = self.url.replace(f":{database_port}/", f":{cables[0].port}/")
        lines = f"listen = 127.0.0.1:{cluster_port}\nadvertise = 127.0.0.1:{cables[1].port}\n"
        node = self.add(name, settings, url=url, cluster=lines, **options)
        node.to_database, node.from_nodes = cables
        return node

    def start(self, names, settings="", **options):
        """All at once, as a deployment would."""
        nodes = [self.add(name, settings, wait=False, **options) for name in names]
        for node in nodes:
            node.wait_until_ready()
        return nodes

    def assert_no_faults(self):
        for node in self.nodes:
            assert "Traceback" not in node.log(), node.log()


def all_served(node, among=None):
    """Waits until every host has an owner, and gives them."""

    def served():
        owners = node.owners()
        return all(name and name in (among or [name]) for name in owners.values()) and owners

    return wait_until(served)
