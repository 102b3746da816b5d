"""Passwords over all ports: two during a rotation, the scraper's role, and guessing."""

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.config import ConfigError, loads
from stompbroker.server.guesses import FOR_NAME
from tests.console.support import Visitor, basic
from tests.production.reload.support import NEW, OLD, admitted, refusal
from tests.support import transports


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return transports.Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificates):
    settings = certificates.settings() + (
        f"[user:ann]\npassword_hash = {OLD}, {NEW}\nconsole = read\n"
        f"[user:scraper]\npassword_hash = {OLD}\nconsole = metrics\n"
        f"[user:target]\npassword_hash = {OLD}\nconsole = read\n"
    )
    with BrokerProcess(tmp_path_factory.mktemp("broker"), settings) as process:
        yield process


@pytest.fixture
def dial(broker, certificates):
    return lambda transport: transports.dial(broker, transport, certificates.client_context())


@pytest.mark.parametrize("form", ["{}, {}", "{},{},", "{} {}", '"{}, {}"', '"{}", "{}"'])
def test_hashes_may_be_listed_as_people_write_lists(tmp_path, form):
    settings = loads(f"[user:a]\npassword_hash = {form.format(OLD, NEW)}", folder=tmp_path)
    assert settings.users["a"].password_hashes == [OLD, NEW]


def test_a_bad_second_hash_is_refused_and_not_quoted(tmp_path):
    with pytest.raises(ConfigError, match="line 2: bad value for password_hash") as error:
        loads(f"[user:a]\npassword_hash = {OLD}, hunter2", folder=tmp_path)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(("password", "right"), [("old", True), ("new", True), ("other", False)])
def test_each_listed_password_opens_every_door(broker, dial, password, right):
    with dial("stomp") as peer:
        assert admitted(peer, login="ann", passcode=password) == right
    visitor = Visitor(broker.console_url)
    assert (visitor.get("/metrics", basic("ann", password)).status == 200) == right
    assert (visitor.sign_in("ann", password).status == 303) == right


def test_the_scraper_reads_the_metrics_and_nothing_else(broker):
    visitor, login = Visitor(broker.console_url), basic("scraper", "old")
    assert "stompbroker_serving 1" in visitor.get("/metrics", login).html
    for path in ("queues", "overview", "openapi.json", "../../metrics", "missing"):
        assert visitor.get(f"/api/v1/{path}", login).status == 403
    assert visitor.post_json("/api/v1/reload", {}, login).status == 403
    assert "may only read /metrics" in visitor.sign_in("scraper", "old").text
    assert visitor.get("/", login).status == 303


def test_guesses_count_together_on_all_ports(broker, dial):
    def on_stomp(transport, password):
        with dial(transport) as peer:
            return refusal(peer, "CONNECT", login="target", passcode=password)

    visitor = Visitor(broker.console_url)
    assert len(transports.TRANSPORTS) + 1 == FOR_NAME.burst
    for transport in transports.TRANSPORTS:
        assert on_stomp(transport, transport) == "wrong login or passcode"
    assert visitor.get("/metrics", basic("target", "fifth")).status == 401
    for transport in transports.TRANSPORTS:
        assert "too many failed sign-ins; try again in" in on_stomp(transport, "old")
    assert visitor.get("/metrics", basic("target", "old")).status == 429
    with dial("stomp") as peer:
        assert admitted(peer, login="ann", passcode="old")
