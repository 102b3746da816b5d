"""A reload as a whole: mistakes, files that change in place, and a standby."""

import os
import signal
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from stompbroker.config import ConfigError, loads
from stompbroker.config.changes import compare
from tests.api.support import Api
from tests.console.support import Visitor, basic
from tests.faults.group import active_and_standby
from tests.faults.support import Store
from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.production.reload.support import NEW, OLD, Site, admitted, refusal
from tests.support import wait_until
from tests.support.peer import Peer


def assert_unchanged(site, peer):
    """Each test asks for one more user and a lower limit, beside its mistake."""
    peer.send(site.queue, "x" * 100)
    assert Api(site.broker, "bob:old").request("GET", "/queues").status == 401
    assert admitted(site.dial("tls"))


@pytest.fixture
def peer(site):
    site.edit("limits", max_body=10)
    site.edit("user:bob", password_hash=OLD, console="read")
    return site.connect()


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ("[queue]\nprefech = 1", "did you mean prefetch?"),
        ("[queue]\nprefetch = many", "bad value 'many' for prefetch"),
        ("[queue]\n[topic", "]"),
        ("[limits]\nmax_body = 11", "already has another value"),
        ("[user:bob]\nhosts = elsewhere", "there is no [host:elsewhere] section"),
        ("[user:eve]\npassword_hash = hunter2", "hash-password"),
        ("[broker]\ninclude = missing.ini", "missing.ini"),
    ],
)
def test_a_bad_file_changes_nothing_and_names_its_line(site, peer, mistake, cause):
    text = site.broker.config_file.read_text() + mistake
    site.broker.config_file.write_text(text)
    reply = site.try_reload()
    assert reply.status == 400
    assert f"stompbroker.ini, line {len(text.splitlines())}: " in reply.json["error"]
    assert cause in reply.json["error"]
    assert reply.json["error"] in site.broker.log()
    assert "hunter2" not in site.broker.log()
    assert_unchanged(site, peer)


def test_a_mistake_in_an_included_file_names_that_file(site, peer):
    (site.broker.folder / "bad.ini").write_text("[queue]\n\nttl = soon")
    site.edit("broker", include="bad.ini")
    assert "bad.ini, line 3: " in site.try_reload().json["error"]
    assert_unchanged(site, peer)


def test_a_file_that_has_gone_changes_nothing(site, peer):
    site.broker.config_file.unlink()
    assert "cannot read the settings" in site.try_reload().json["error"]
    assert_unchanged(site, peer)


@pytest.mark.parametrize("key", ["tls_certificate", "tls_key", "tls_client_ca"])
@pytest.mark.parametrize("content", [None, b"", b"-----BEGIN CERTIFICATE-----\nMIIB"])
def test_a_tls_file_that_is_missing_or_half_written_changes_nothing(site, peer, key, content):
    file = site.broker.folder / f"{site.name}.pem"
    if content is not None:
        file.write_bytes(content)
    site.edit("broker", **{key: file})
    assert site.try_reload().json["error"].startswith(f"{key}: ")
    assert_unchanged(site, peer)


def test_a_certificate_whose_key_has_not_yet_arrived_changes_nothing(site, peer):
    file = site.broker.folder / f"{site.name}.pem"
    trustme.CA().issue_cert("127.0.0.1").cert_chain_pems[0].write_to_path(file)
    site.edit("broker", tls_certificate=file)
    assert "holds no usable PEM key" in site.try_reload().json["error"]
    assert_unchanged(site, peer)


def test_sighup_logs_a_mistake_and_applies_its_correction(site, peer):
    def hang_up(until):
        logged = len(site.broker.log())
        site.broker.send_signal(signal.SIGHUP)
        wait_until(lambda: until in site.broker.log()[logged:])

    site.edit("log", level="loud")
    hang_up("(SIGHUP) changed nothing")
    assert_unchanged(site, peer)
    site.edit("log", level="info")
    hang_up("reloaded (SIGHUP): [limits] max_body, [user:bob] added")
    assert "max_body" in refusal(peer, "SEND", {}, "x" * 11, destination=site.queue)
    assert Api(site.broker, "bob:old").request("GET", "/queues").status == 200


def test_reloads_at_once_apply_a_change_once(site, peer):
    with ThreadPoolExecutor(5) as pool:
        answers = list(pool.map(lambda _: site.try_reload().json["applied"], range(5)))
    assert sorted(answers) == [[]] * 4 + [["[limits] max_body", "[user:bob] added"]]


def test_a_key_with_no_effect_is_warned_of(site):
    (warning,) = site.reload("queue", max_lag="1MB")["warnings"]
    assert "max_lag has no effect in [queue]" in warning


def test_a_public_listener_is_not_left_open_with_no_users(tmp_path):
    """The wanted settings are safe, but only after a restart."""
    public = f"[broker]\nlisten = 0.0.0.0:61613\n[user:root]\npassword_hash = {OLD}"
    with pytest.raises(ConfigError, match=r"listen cannot change without a restart.*no users"):
        compare(loads(public, folder=tmp_path), loads("", folder=tmp_path))


def test_a_file_that_was_left_empty_does_not_turn_off_the_sign_in(start_broker):
    broker = start_broker(f"[user:root]\npassword_hash = {OLD}\nconsole = admin")
    broker.config_file.write_text("")
    reply = Api(broker, "root:old").request("POST", "/reload", "{}")
    assert reply.status == 400 and "no user would be left" in reply.json["error"]
    assert Api(broker).request("GET", "/queues").status == 401


def test_sighup_during_the_start_waits_and_a_pipe_is_not_read_twice(tmp_path):
    os.mkfifo(pipe := tmp_path / "settings")
    command = [sys.executable, "-m", "stompbroker", "serve", "--config", pipe]
    with (
        (log := tmp_path / "log").open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as broker,
    ):
        try:
            with pipe.open("w") as settings:  # This returns once the broker is reading.
                broker.send_signal(signal.SIGHUP)
                settings.write("[broker]\nlisten = 127.0.0.1:0\n[admin]\nlisten = off\n")
            wait_until(lambda: "is a pipe" in log.read_text() and "\nready" in log.read_text())
        finally:
            broker.terminate()
    assert broker.returncode == 0


def test_a_certificate_that_is_renewed_in_place_serves_new_connections(tmp_path):
    site = Site(tmp_path, admin={"tls": "yes"})
    old = site.certificates.client_context()
    with site.broker, site.dial("tls", old).connect() as before:
        issued = (root := trustme.CA()).issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(tmp_path / "chain.pem")
        issued.private_key_pem.write_to_path(tmp_path / "key.pem")
        root.configure_trust(new := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        signed_in = site.visitor(old)
        signed_in.sign_in("root", "old")

        reply = signed_in.post_json("/api/v1/reload", {}, basic("root", "old"))

        assert reply.json["applied"] == ["[broker] tls_certificate", "[broker] tls_key"]
        before.send(site.queue)
        for transport in ("tls", "websocket-tls"):
            with site.dial(transport, new) as after:
                assert admitted(after)
        with pytest.raises(ssl.SSLCertVerificationError):
            signed_in.get("/")
        signed_in.tls = new
        assert signed_in.get("/").status == 200


def test_a_secret_file_is_read_again(tmp_path, start_broker, connect, queue):
    (file := tmp_path / "limit").write_text("100\n")
    broker = start_broker(environment={"STOMPBROKER_LIMITS_MAX_BODY_FILE": str(file)})
    file.write_text("10\n")
    assert Api(broker).post("/reload")["applied"] == ["[limits] max_body"]
    assert "max_body" in refusal(connect(broker), "SEND", {}, "x" * 11, destination=queue)


def test_a_standby_reloads_and_serves_by_the_new_settings(postgres_url, tmp_path):  # noqa: F811
    with active_and_standby(tmp_path, Store(postgres_url)) as (active, standby):
        with standby.config_file.open("a") as file:
            file.write(f"\n[user:ann]\npassword_hash = {NEW}\nconsole = admin\nsend = /queue/q\n")
            file.write("[queue:q]\nmax_length = 1\n")
        standby.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded (SIGHUP)" in standby.log())
        visitor = Visitor(f"http://127.0.0.1:{standby.console_port}/")
        assert visitor.post_json("/api/v1/reload", {}).status == 401
        assert visitor.post_json("/api/v1/reload", {}, basic("ann", "new")).json["applied"] == []
        assert standby.health() == (503, "standby")

        active.stop()

        standby.wait_until_ready()
        with Peer.dial(standby.port) as anonymous, Peer.dial(standby.port) as ann:
            assert not admitted(anonymous)
            ann.connect(login="ann", passcode="new").send("/queue/q")
            assert "max_length" in refusal(ann, "SEND", destination="/queue/q")
