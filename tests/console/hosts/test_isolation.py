"""Every route in the table, asked by an admin of one host, shows and changes nothing of another.

The hosts have queues and topics of the same names. All else in `vault` and `default` is "hidden".
"""

import re
from contextlib import ExitStack
from itertools import product
from urllib.parse import quote

import pytest

from stompbroker._process import BrokerProcess
from tests.console.hosts.support import SignedIn, user
from tests.support import wait_until
from tests.support.idle_node import standby_app
from tests.support.peer import Peer

SETTINGS = f"""
[admin]
warn_after = 0s
[host:shop]
[host:vault]
[host:vault_broken]
url = sqlite:///stompbroker.ini
[queue:orders]
retain = 1h
{user("ann", "shop")}{user("dave", "default")}{user("hidden-root", "*")}
"""
ROUTES = sorted(
    (method, rule.rule)
    for rule in standby_app().url_map.iter_rules()
    for method in rule.methods - {"HEAD", "OPTIONS"}
    if not rule.endpoint.startswith("access.")
)
QUERY = "?q=needle&text=needle&search=e"
# The other hosts' names, and what is in them.
SIGNS = re.compile("hidden|vault", re.IGNORECASE)


def fill(peer, api, word):
    """Gives the identifiers of what it has made."""
    peer.send("/queue/orders", f"needle {word}", note=word)
    peer.send("/queue/orders", f"needle {word}", note=word)
    peer.send("/queue/orders", word, AMQ_SCHEDULED_DELAY=3_600_000)
    peer.send(f"/queue/{word}")
    peer.subscribe("/topic/orders", {"activemq.subscriptionName": word})
    peer.subscribe(f"/topic/{word}")
    peer.subscribe("/queue/orders", prefetch=1, selector=f"note = '{word}'")
    peer.ack(peer.receive())
    held = peer.receive().headers["message-id"]
    job = api("/queues/orders/purge", {"selector": f"other = '{word}'"})
    wait_until(lambda: api("/warnings")["items"])
    (consumer,) = api("/consumers?queue=orders")["items"]
    return {
        "messages": held,
        "consumers": consumer["id"],
        "connections": consumer["connection"],
        "schedules": api("/schedules")["items"][0]["id"],
        "jobs": job["id"],
    }


def api_of(visitor, host):
    def api(path, body=None):
        path = f"/api/v1/hosts/{host}{path}"
        reply = visitor.get(path) if body is None else visitor.post_json(path, body)
        assert reply.status == 200, reply
        return reply.json

    return api


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("hosts"), SETTINGS) as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture(scope="module")
def root(broker):
    return SignedIn(broker, "hidden-root")


@pytest.fixture(scope="module")
def ann(broker):
    return SignedIn(broker, "ann")


@pytest.fixture(scope="module")
def ids(broker, root, ann):
    found = {}
    with ExitStack() as peers:
        for host in "default", "vault", "shop":
            visitor, login = (ann, "ann") if host == "shop" else (root, "hidden-root")
            word = "open" if host == "shop" else "hidden"
            peer = peers.enter_context(Peer.dial(broker.port))
            peer.connect({"client-id": word}, host=host, login=login, passcode="pw")
            found[host] = fill(peer, api_of(visitor, host), word)
        yield found


def paths(rule, host, ids):
    """A path for each choice that the rule has."""
    rule = re.sub(r"/hosts/<\w+>", f"/hosts/{host}", rule)
    rule = rule.replace("<path:filename>", "console.js").replace("<name>", "orders")
    rule = re.sub(r"(\w+)/<identifier>", lambda at: f"{at[1]}/{quote(ids[at[1]], safe='')}", rule)
    parts = re.split(r"<any\((.*?)\):\w+>", rule)
    choices = [part.split(", ") if at % 2 else [part] for at, part in enumerate(parts)]
    found = ["".join(each) for each in product(*choices)]
    assert "<" not in found[0], "give this route's variable a value here"
    return found


def ask(visitor, method, path):
    if method == "GET":
        return visitor.get(path + QUERY)
    if not path.startswith("/api/"):
        return visitor.submit(path, all="yes", to="moved", destination="/queue/orders", node="n")
    bodies = {
        "messages": {"destination": "/queue/orders"},
        "limit": {"max_prefetch": 1},
        "move": {"all": True, "to": "moved"},
    } | {each: {"all": True} for each in ("count", "purge", "retry", "replay", "erase")}
    return visitor.post_json(path, bodies.get(path.rpartition("/")[2], {}))


def whole(reply):
    """All of an answer but what differs from one moment to the next."""
    fleeting = ("Date", "Set-Cookie", "Content-Length", "ETag", "Last-Modified")
    headers = [
        each for each in reply.headers.items() if each[0].title() not in map(str.title, fleeting)
    ]
    body = re.sub(r'type="hidden"( name="\w+")? value="[^"]*"|type="hidden"', "", reply.html)
    return f"{reply.status} {headers} {body.replace('aria-hidden', '')}"


def test_one_who_has_every_host_does_find_the_signs(root, ids):
    shown = [
        path
        for method, rule in ROUTES
        if method == "GET" and "<host>" in rule
        for path in paths(rule, "vault", ids["vault"])
        if "hidden" in whole(root.get(path + QUERY)).replace("hidden-root", "")
    ]
    for path in "", "queues", "search", "consumers", "queues/orders/messages":
        assert f"/hosts/vault/{path}" in shown
    assert "/api/v1/hosts/vault/search" in shown
    for path in "/", "/metrics", "/api/v1/hosts":
        assert "vault_broken" in root.get(path).html


@pytest.mark.parametrize("login", ["ann", "dave"])
def test_anothers_host_answers_as_one_that_does_not_exist(broker, ids, login):
    visitor = SignedIn(broker, login)
    for method, rule in ROUTES:
        for path in paths(rule, "NAME", ids["vault"]) if "/hosts/<" in rule else ():
            replies = {
                host: ask(visitor, method, path.replace("NAME", host))
                for host in ("vault", "vault_broken", "nowhere")
            }
            assert replies["vault"].status in (403, 404), path
            told = {whole(reply).replace(host, "NAME") for host, reply in replies.items()}
            assert len(told) == 1, path


def test_the_default_host_is_closed_to_one_who_lacks_it(ann, ids):
    twinned = {rule.replace("/hosts/<host>", "") for _, rule in ROUTES if "<host>" in rule}
    for method, rule in ROUTES:
        if "<host>" in rule or rule in twinned - {"/"}:
            for path in paths(rule, "default", ids["default"]):
                reply = ask(ann, method, path)
                assert reply.status == 403 and "/hosts/shop" in reply.html, path
                assert not SIGNS.search(whole(reply)), path


@pytest.mark.parametrize("whose", ["shop", "vault", "default"])
def test_no_reading_route_shows_another_host(ann, ids, whose):
    for method, rule in ROUTES:
        for path in paths(rule, "shop", ids[whose]) if method == "GET" else ():
            reply = ask(ann, method, path)
            assert reply.status < 500, path
            assert path.startswith("/static/") or not SIGNS.search(whole(reply)), path


def test_no_changing_route_shows_or_changes_another_host(root, ann, ids):
    def state(host):
        api = api_of(root, host)
        fields = ("name", "ready", "in_flight", "delayed", "paused", "consumers", "max_prefetch")
        queues = [[each[field] for field in fields] for each in api("/queues")["items"]]
        found = [(each["id"], each["state"]) for each in api("/search")["items"]]
        return queues, found, len(api("/jobs")["items"]), len(api("/connections")["items"])

    before = {host: state(host) for host in ids}
    for whose, (method, rule) in product(["vault", "shop"], ROUTES):
        for path in paths(rule, "shop", ids[whose]) if method != "GET" else ():
            reply = ask(ann, method, path)
            assert reply.status < 500 and not SIGNS.search(whole(reply)), path
            if reply.status == 303:
                assert reply.headers["Location"].startswith("/hosts/shop/"), path
                assert not SIGNS.search(whole(ann.follow(reply))), path
    assert [host for host in ids if state(host) != before[host]] == ["shop"]
