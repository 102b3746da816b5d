import pytest

from stompbroker.cli import main
from stompbroker.passwords import hash_password
from tests.api.support import Api
from tests.support import free_port, wait_until


@pytest.fixture
def status(capsys):
    def run(url, *more):
        return main(["status", "--url", url, *more]), *capsys.readouterr()

    return run


def test_status_prints_queues_and_fails_while_a_warning_stands(start_broker, connect, status):
    broker = start_broker("[admin]\nwarn_after = 0s\n[queue:>]\nignore_warnings = no-consumer")
    assert status(broker.console_url) == (0, "No queues.\n\nNo warnings.\n", "")
    peer = connect(broker)
    peer.send("/queue/a\x1b[2J", color="\x1b[31m")
    peer.subscribe("/queue/a\x1b[2J", selector="color = 'blue'")
    wait_until(lambda: len(Api(broker).items("/warnings")) == 2)
    code, out, _ = status(broker.console_url)
    assert code == 1
    assert out.splitlines()[:2] == [
        "QUEUE     READY  IN FLIGHT  DELAYED  CONSUMERS",
        r"a\x1b[2J      1          0        0          1",
    ]
    assert r"WARNING unmatched-messages on /queue/a\x1b[2J" in out
    assert out.count("WARNING") == 1
    assert "\n  Also starved-selector: The selector color = 'blue' has never matched" in out
    assert "\x1b" not in out + broker.log()

    for n in range(1100):
        peer.write("SEND", destination=f"/queue/q{n}", persistent="false")
    peer.disconnect()
    wait_until(lambda: not Api(broker).items("/warnings"))
    code, out, _ = status(broker.console_url)
    assert (code, out.count("\nq")) == (0, 1100)


def test_status_signs_in(start_broker, status, monkeypatch):
    user = f"[user:ann]\npassword_hash = {hash_password('secret')}\nconsole = read"
    url = start_broker(user).console_url
    assert status(url)[::2] == (2, f"stompbroker: {url} needs a sign-in: give --login\n")
    monkeypatch.delenv("STOMP_PASSCODE", raising=False)
    assert "$STOMP_PASSCODE" in status(url, "--login", "ann")[2]
    monkeypatch.setenv("STOMP_PASSCODE", "secret")
    assert status(url, "--login", "ann")[0] == 0
    monkeypatch.setenv("STOMP_PASSCODE", "wrong")
    code, _, error = status(url, "--login", "ann")
    assert code == 2
    assert "401" in error


def test_status_tells_a_broker_that_is_not_there_from_a_warning(status, broker):
    for url, cause in (
        (f"http://127.0.0.1:{free_port()}", "cannot reach"),
        (f"http://{broker.address}", "cannot reach"),
        (f"{broker.console_url.rstrip('/')}/elsewhere", "does not answer as a stompbroker"),
        ("127.0.0.1", "--url must look like"),
    ):
        code, out, error = status(url)
        assert (code, out) == (2, "")
        assert cause in error
