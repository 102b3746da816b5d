"""Addresses, logins, TLS and failover, against real brokers."""

import signal
import ssl
import subprocess
import sys

import pytest
import trustme

from stompbroker._process import BrokerProcess
from stompbroker.client import BrokerError, Connection, ConnectionLost, NotConnected
from stompbroker.passwords import hash_password
from tests.client.support import drain, in_background, take
from tests.support import PATIENCE, free_port

PASSCODE = "p:a\\ss"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name in ("127.0.0.1", "alice"):
        pem = authority.issue_cert(name).private_key_and_cert_chain_pem
        pem.write_to_path(folder / f"{name}.pem")
    settings = f"""
[broker]
tls_listen = 127.0.0.1:0
tls_certificate = 127.0.0.1.pem
tls_key = 127.0.0.1.pem
tls_client_ca = ca.pem
[user:alice]
password_hash = {hash_password(PASSCODE)}
send = /queue/>
subscribe = /queue/>
"""
    with BrokerProcess(folder, settings) as process:
        yield process


class TestFirstConnection:
    @pytest.mark.parametrize(
        "address", ["", [], "tcp://127.0.0.1:1", "127.0.0.1:x", "127.0.0.1:0", "u:secret@127.0.0.1"]
    )
    def test_bad_address_is_refused(self, address):
        with pytest.raises(ValueError, match="address") as raised:
            Connection(address)
        assert "secret" not in str(raised.value)

    def test_closed_port_is_named_or_passed_over(self, broker, queue):
        closed = f"127.0.0.1:{free_port()}"
        with pytest.raises(NotConnected, match=f"{closed}.*refused"):
            Connection(closed)
        with Connection(f"{closed}, {broker.address}") as connection:
            assert drain(connection, queue) == []

    def test_wrong_passcode_is_refused(self, secured):
        with pytest.raises(BrokerError):
            Connection(secured.address, login="alice", passcode="wrong")

    def test_login_cannot_add_a_header(self, peer):
        with pytest.raises(ValueError, match="line break"):
            Connection(peer.address, login="alice\nclient-id:other")


class TestTls:
    def test_large_messages_pass_both_ways_at_once(self, secured, queue):
        context = ssl.create_default_context(cafile=secured.folder / "ca.pem")
        context.load_cert_chain(secured.folder / "alice.pem")
        bodies = [bytes([number]) * 2_000_000 for number in range(8)]
        address = secured.banner["tls"]
        with Connection(address, login="alice", passcode=PASSCODE, tls=context) as connection:
            consumer = connection.subscribe(queue)
            for body in bodies:
                connection.send(queue, body, wait=False)
            assert [message.body for message in take(consumer, 8)] == bodies

    def test_unknown_authority_is_refused(self, secured):
        with pytest.raises(NotConnected, match="certificate verify failed"):
            Connection(secured.banner["tls"], tls=ssl.create_default_context())

    def test_commands_take_tls_and_a_login(self, secured, queue, monkeypatch):
        monkeypatch.setenv("STOMP_PASSCODE", PASSCODE)
        flags = ["--broker", secured.banner["tls"], "--login", "alice"]
        flags += ["--tls-ca", secured.folder / "ca.pem"]
        flags += ["--tls-certificate", secured.folder / "alice.pem"]
        program = [sys.executable, "-m", "stompbroker"]
        subprocess.run([*program, "send", queue, "hello", *flags], check=True)
        output = subprocess.check_output([*program, "receive", queue, "--count", "1", *flags])
        assert output == b"hello\n"


class TestFailover:
    def test_restart_keeps_consumers_and_aborts_the_open_transaction(self, tmp_path, queue):
        with BrokerProcess(tmp_path) as broker, Connection(broker.address) as connection:
            connection.send(queue, "job")
            consumer = connection.subscribe(queue)
            with (
                pytest.raises(ConnectionLost, match="aborted"),
                connection.transaction() as transaction,
            ):
                transaction.ack(*take(consumer, 1))
                broker.kill()
                broker.start()
                transaction.send(queue, "result")
            [again] = take(consumer, 1)
            assert again.text == "job"
            again.ack(wait=True)
            consumer.close()
            assert drain(connection, queue) == []

    def test_frozen_broker_is_left_for_one_whose_port_opens_later(self, tmp_path, queue):
        with BrokerProcess(tmp_path / "a") as active, BrokerProcess(tmp_path / "b") as standby:
            standby.stop()
            with Connection([active.address, standby.address], heartbeat=0.5) as connection:
                receiving = in_background(connection.subscribe(queue, prefetch=0).receive)
                active.send_signal(signal.SIGSTOP)
                standby.start()
                with Connection(standby.address) as producer:
                    producer.send(queue, "from the standby")
                assert receiving.result(PATIENCE).text == "from the standby"
