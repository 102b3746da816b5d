"""Settings that load, but cannot do what they seem to."""

import re
from pathlib import Path

import pytest

from stompbroker.config.environment import unknown_variables
from tests.config.support import ALICE, read

DROP = "overflow = drop-oldest"


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("[queue:>]\nmax_lag = 32MB", "max_lag has no effect in [queue]; it belongs in [topic]"),
        ("[default/queue:a]\nslow_subscriber = drop", "slow_subscriber has no effect in [queue]"),
        ("[queue]\ndead_letter_queue = off", "cannot be turned off; this names a queue 'off'"),
        ("[topic]\ndead_letter_queue = None", "this names a queue 'None'"),
        ("[queue]\nignore_warnings = overdue, slow-subscriber", "ignoring slow-subscriber has no"),
        ("[topic]\nignore_warnings = no-consumer", "a topic never raises it"),
        (f"[queue:a.*]\n{DROP}\n[queue:b.>]\nmax_length = 1", "without max_length or max_bytes"),
        (f"[queue:a.*]\n{DROP}\n[queue:a]\nmax_length = 1", "without max_length or max_bytes"),
        (f"[queue]\n{DROP}\nmax_length =\n[topic]\nmax_bytes = 1", "without max_length"),
        ("[broker]\ntls_client_ca = ca.pem", "without tls_listen, websocket_tls_listen or [admin]"),
        ("[broker]\nwebsocket_origins = *", "without websocket_listen"),
        ("[admin]\ntls = yes\nlisten = off", "tls has no effect without [admin] listen"),
        (f"[user:alice]\nconsole = read\n{ALICE}[admin]\nlisten =", "without [admin] listen"),
        ("[cluster]\nnode = a", "node has no effect without [cluster] listen"),
        ("[store]\narchive_size = 5GB", "without retain in some policy"),
    ],
)
def test_a_key_with_no_effect_is_named_with_its_line(text, warning):
    (found,) = read(text).warnings
    assert found.startswith("settings, line 2: ")
    assert warning in found


@pytest.mark.parametrize(
    "text",
    [
        "[topic]\nmax_lag = 1MB\nslow_subscriber = disconnect\nignore_warnings = slow-subscriber",
        f"[queue]\n{DROP}\n[queue:a.b]\nmax_length = 1",
        f"[queue:a.*]\n{DROP}\n[default/queue:*.b.>]\nmax_bytes = 1",
        "[store]\narchive_size = 5GB\n[topic:a]\nretain = 1h",
        "[broker]\ntls_certificate = a\ntls_key = b\n[admin]\ntls = yes",
        "[broker]\ntls_certificate = a\ntls_key = b\n[store]\nurl = postgresql://db/a\n"
        "[cluster]\nlisten = 127.0.0.1:61620",
        "[queue]\ndead_letter_queue = off.{queue}",
    ],
)
def test_a_key_with_an_effect_is_not(text):
    assert read(text).warnings == ()


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("STOMPBROKER_LISTEN", "did you mean STOMPBROKER_BROKER_LISTEN?"),
        ("STOMPBROKER_STOR_URL_FILE", "did you mean STOMPBROKER_STORE_URL_FILE?"),
        ("stompbroker_log_level", "did you mean STOMPBROKER_LOG_LEVEL?"),
        ("STOMPBROKER_USER_ALICE_PASSWORD_HASH", "which may be an included one"),
        ("STOMPBROKER_ZZZ", "the form is STOMPBROKER_SECTION_KEY"),
    ],
)
def test_a_variable_that_names_no_setting_is_named_without_its_value(name, advice):
    (warning,) = read("", **{name: "s3cret"}).warnings
    assert warning.startswith(f"{name}: no setting has this name; ")
    assert warning.endswith(advice)
    assert "s3cret" not in warning


def test_the_variables_that_kubernetes_makes_for_a_service_are_left_alone():
    names = ["PORT", "SERVICE_HOST", "PORT_61613_TCP_ADDR", "ADMIN_PORT", "EU_SERVICE_PORT_STOMP"]
    assert read("", **{f"STOMPBROKER_{name}": "x" for name in names}).warnings == ()


def test_no_variable_that_the_product_itself_reads_is_warned_of():
    root = Path(__file__).parents[2]
    sources = [root / "setup.py", *(root / "stompbroker").rglob("*.py")]
    names = {
        name for file in sources for name in re.findall(r'"(STOMPBROKER_\w+)"', file.read_text())
    }
    assert names
    assert not list(unknown_variables(dict.fromkeys(names, "")))


def test_serve_logs_the_warnings_and_starts(start_broker):
    log = start_broker("[queue]\nmax_lag = 1MB", environment={"STOMPBROKER_LEVEL": "x"}).log()
    assert "stompbroker.ini, line 2: max_lag has no effect" in log
    assert "did you mean STOMPBROKER_LOG_LEVEL?" in log
