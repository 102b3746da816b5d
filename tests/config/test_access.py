import pytest

from tests.config.support import ALICE, read, refusal

TLS_FILES = "tls_certificate = c.pem\ntls_key = k.pem\n"
LISTENERS = ["listen", "websocket_listen", "tls_listen", "websocket_tls_listen"]


def test_a_user_starts_with_no_rights():
    alice = read(ALICE).users["alice"]
    assert (alice.name, alice.console) == ("alice", "none")
    assert not alice.may_send("queue", "a")
    assert not alice.may_subscribe("topic", "a")


def test_rights_go_by_action_kind_and_pattern():
    alice = read(f"{ALICE}send = /queue/a.>, /topic/>\nsubscribe = /queue/b.*").users["alice"]
    assert alice.may_send("queue", "a.x")
    assert alice.may_send("topic", "b.x")
    assert alice.may_subscribe("queue", "b.x")
    assert not alice.may_send("queue", "b.x")
    assert not alice.may_subscribe("queue", "a.x")
    assert not alice.may_subscribe("topic", "b.x")


def test_a_wildcard_cannot_reach_past_a_grant():
    alice = read(f"{ALICE}send = /queue/b.*\nsubscribe = /queue/b.*").users["alice"]
    for may in (alice.may_send, alice.may_subscribe):
        assert [name for name in ("b.*", "b.>", "*.x", "*.*", ">") if may("queue", name)] == ["b.*"]


@pytest.mark.parametrize("line", ["", "password_hash =", "password_hash = scrypt:1"])
def test_a_user_needs_a_hash(line):
    assert "stompbroker hash-password" in refusal(f"[user:a]\n{line}")


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("", True),
        (ALICE, False),
        (f"{ALICE}[broker]\nallow_anonymous = yes", True),
        (f"{ALICE}[broker]\nallow_anonymous =", False),
        (f"{ALICE}[broker]\nlisten = 0.0.0.0:1", False),
        ("[broker]\nlisten = 0.0.0.0:1\nallow_anonymous = yes", True),
    ],
)
def test_anonymous_clients_are_allowed_by_default_only_without_users(text, allowed):
    assert read(text).anonymous_allowed is allowed


@pytest.mark.parametrize("key", LISTENERS)
def test_an_open_listener_without_users_is_refused_with_the_fix(key):
    message = refusal(f"[broker]\n{key} = 0.0.0.0:1\n{TLS_FILES}")
    assert message.startswith(f"settings, line 2: {key} = 0.0.0.0:1 is not on loopback")
    assert "[user:NAME]" in message
    assert "allow_anonymous = yes" in message


def test_the_environment_cannot_open_a_listener_either():
    message = refusal("", STOMPBROKER_BROKER_LISTEN="[::]:1")
    assert message.startswith("STOMPBROKER_BROKER_LISTEN: listen = [::]:1 is not on loopback")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[broker]\nallow_anonymous = no", "would admit nobody"),
        ("[broker]\nlisten =", "no STOMP listener"),
        ("[broker]\ntls_listen = localhost:1", "needs tls_certificate and tls_key"),
        ("[broker]\nwebsocket_tls_listen = localhost:1\ntls_certificate = c", "needs tls_key"),
        ("[admin]\ntls = yes", "[admin] tls needs tls_certificate"),
        ("[admin]\nlisten = 0.0.0.0:1\n[broker]\nallow_anonymous = yes", "the console at"),
        ("[admin]\nlisten = 127.0.0.1:61613", "share port 61613"),
        (f"[broker]\nwebsocket_listen = 0.0.0.0:61613\n{ALICE}", "share port 61613"),
    ],
)
def test_settings_that_cannot_work_together_are_refused(text, cause):
    message = refusal(text)
    assert message.startswith("settings, line 2: ")
    assert cause in message


def test_every_listener_may_ask_for_a_free_port():
    lines = "".join(f"{key} = 127.0.0.1:0\n" for key in LISTENERS)
    assert sorted(read(f"[broker]\n{lines}{TLS_FILES}").broker.listeners) == sorted(LISTENERS)
