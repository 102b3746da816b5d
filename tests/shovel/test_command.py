"""Logins, TLS, stopping, and what the shovel says when it cannot go on."""

import math
import os
import pty
import select
import signal
import subprocess
import sys
import termios

import pytest

from stompbroker.passwords import hash_password
from tests.shovel.support import UNTIL_EMPTY, dial, fill, numbers_in, sides
from tests.support import free_port, wait_until
from tests.support.transports import Certificates


def test_each_side_has_its_own_login_and_tls(shovel, start_broker, tmp_path, queue):
    brokers, flags = {}, []
    for side in ("from", "to"):
        (folder := tmp_path / side).mkdir()
        certificates = Certificates(folder)
        client = folder / "client.pem"
        certificates.root.issue_cert(side).private_key_and_cert_chain_pem.write_to_path(client)
        brokers[side] = start_broker(
            f"{certificates.settings()}tls_client_ca = {certificates.root_file}\n"
            f"[user:{side}]\npassword_hash = {hash_password(f'{side} secret')}\n"
            "send = /queue/>\nsubscribe = /queue/>\n"
        )
        flags += [f"--{side}", brokers[side].banner["tls"], f"--{side}-login", side]
        flags += [f"--{side}-tls-ca", certificates.root_file, f"--{side}-tls-certificate", client]
    passcodes = {"STOMP_FROM_PASSCODE": "from secret", "STOMP_TO_PASSCODE": "to secret"}
    with dial(brokers["from"], login="from", passcode="from secret") as peer:
        peer.send(queue, "hello")

    wrong = shovel(queue, *flags, environment={**passcodes, "STOMP_TO_PASSCODE": "from secret"})
    assert wrong.ends_with(1).errors.startswith("stompbroker: the target: ")
    assert "secret" not in wrong.errors
    other_root = ["--from-tls-ca", certificates.root_file]
    untrusted = shovel(queue, *flags, *other_root, environment=passcodes).ends_with(1)
    assert "the source: " in untrusted.errors and "certificate verify failed" in untrusted.errors

    shovel(queue, *flags, *UNTIL_EMPTY, environment=passcodes).ends_with(0)
    with dial(brokers["to"], login="to", passcode="to secret") as peer:
        peer.subscribe(queue)
        assert peer.receive().text == "hello"


def test_each_side_has_its_own_virtual_host(shovel, rabbitmq, queue):
    route = sides(rabbitmq, rabbitmq)
    refused = shovel(queue, *route, "--to-vhost", "shop").ends_with(1)
    assert "the target: " in refused.errors and "'shop'" in refused.errors

    rabbitmq.control("add_vhost", "shop")
    rabbitmq.control("set_permissions", "--vhost", "shop", "guest", ".*", ".*", ".*")
    fill(rabbitmq, queue, range(3))
    shovel(queue, *route, "--to-vhost", "shop", *UNTIL_EMPTY).ends_with(0)
    assert numbers_in(rabbitmq, queue) == []
    shovel(queue, *route, "--from-vhost", "shop", *UNTIL_EMPTY).ends_with(0)
    assert numbers_in(rabbitmq, queue) == [0, 1, 2]


def test_it_follows_the_source_until_a_signal_and_then_repeats_nothing(
    shovel, relay_to, ours, activemq, queue
):
    relay = relay_to(activemq)
    relay.allowed = 100
    route = sides(ours, activemq, through=relay)
    running = shovel(queue, *route, "--window", 20)
    fill(ours, queue, range(50))
    running.wait_for(lambda: relay.passed == 50)
    fill(ours, queue, range(50, 2000))
    running.wait_for(lambda: relay.holding)
    running.process.send_signal(signal.SIGTERM)
    relay.allowed = math.inf
    moved = int(running.ends_with(143).out.split()[1].replace(",", ""))
    assert numbers_in(activemq, queue) == list(range(moved))
    assert numbers_in(ours, queue) == list(range(moved, 2000))


def test_a_full_target_is_waited_for(shovel, start_broker, second, queue):
    target = start_broker("[queue:>]\nmax_length = 10")
    fill(second, queue, range(25))
    running = shovel(queue, *sides(second, target), *UNTIL_EMPTY)
    running.wait_for(lambda: "is full" in running.errors)
    with dial(target) as peer:
        peer.subscribe(queue, ack="auto")
        assert [int(peer.receive().body) for _ in range(25)] == list(range(25))
    running.ends_with(0)


def test_a_full_rabbitmq_queue_loses_nothing(shovel, rabbitmq, ours, queue):
    limit = '{"max-length": 10, "overflow": "reject-publish"}'
    rabbitmq.control("set_policy", "limit", queue.removeprefix("/queue/"), limit)
    fill(ours, queue, range(40))
    failed = shovel(queue, *sides(ours, rabbitmq), *UNTIL_EMPTY).ends_with(1)
    assert "the target does not take message" in failed.errors
    with dial(rabbitmq) as peer:
        peer.subscribe(queue)
        assert [int(peer.receive().body) for _ in range(10)] == list(range(10))
    assert set(numbers_in(ours, queue)) >= set(range(10, 40))


def test_a_message_that_the_target_refuses_is_named_and_stays(shovel, start_broker, second, queue):
    target = start_broker("[limits]\nmax_body = 1KB")
    with dial(second) as peer:
        for body in ("0", "1", "2".ljust(2000), "3"):
            peer.send(queue, body)
    failed = shovel(queue, *sides(second, target), *UNTIL_EMPTY).ends_with(1)
    assert "the target does not take message" in failed.errors and "max_body" in failed.errors
    assert (numbers_in(target, queue), numbers_in(second, queue)) == ([0, 1], [2, 3])


def test_it_gives_up_when_told_to(shovel, start_broker, ours, queue):
    target = start_broker()
    fill(ours, queue, [0])
    running = shovel(queue, *sides(ours, target), "--give-up-after", 1)
    with dial(target) as peer:
        peer.subscribe(queue)
        peer.receive()
    target.stop()
    fill(ours, queue, [1])
    assert "gave up on the target after 1 s: cannot connect" in running.ends_with(1).errors
    assert numbers_in(ours, queue)[-1] == 1


def test_rabbitmq_is_not_trusted_with_a_selector_or_a_missing_queue(shovel, rabbitmq, ours, queue):
    fill(ours, queue, [1])
    missing = shovel(queue, *sides(ours, rabbitmq), "--to-destination", f"/amq{queue}")
    assert "cannot make sure that the target has" in missing.ends_with(1).errors
    selecting = shovel(queue, *sides(rabbitmq, ours), "--selector", "a = 1")
    assert "would ignore the selector" in selecting.ends_with(1).errors
    assert numbers_in(ours, queue) == [1]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--to", "OURS"], 1, "the source and the target are the same"),
        (["--to", "CLOSED"], 1, "the target: cannot connect to 127.0.0.1"),
        (["--to", "tcp://x:1"], 2, "an address is HOST:PORT"),
        (["--to-login", "ann"], 1, "--to-login needs the password in $STOMP_TO_PASSCODE"),
        (["--to-tls-key", "key.pem"], 1, "--to-tls-key needs --to-tls-certificate"),
        (["--from-tls-ca", "missing.pem"], 1, "cannot use --from-tls-ca missing.pem"),
        (["--selector", "a = = 1"], 1, "the source refuses: "),
        (["-H", "browser:true"], 1, "cannot browse"),
        (["--window", "0"], 2, "a whole number above 0"),
    ],
)
def test_a_mistake_is_named_and_moves_nothing(shovel, ours, second, queue, flags, status, cause):
    fill(ours, queue, [1])
    addresses = {"OURS": ours.address, "CLOSED": f"127.0.0.1:{free_port()}"}
    flags = [addresses.get(each, each) for each in flags]
    failed = shovel(queue, *sides(ours, second), *flags, environment={}).ends_with(status)
    assert cause in failed.errors and "Traceback" not in failed.errors
    assert numbers_in(ours, queue) == [1]


def test_a_terminal_shows_progress(ours, second, queue):
    fill(ours, queue, range(7))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", "stompbroker", "shovel", queue, *sides(ours, second)]
    shown = bytearray()

    def shows_the_count():
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return b"7 messages" in shown

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as process:
        try:
            wait_until(shows_the_count)
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"moved 7 messages\n", 130)
    os.close(screen)
    os.close(terminal)


def test_from_one_virtual_host_to_another(shovel, start_broker, queue):
    broker = start_broker("[host:shop]\n[host:depot]")
    with dial(broker, host="shop") as peer:
        peer.send(queue, "hello")
    hosts = ["--from-vhost", "shop", "--to-vhost", "depot"]
    done = shovel(queue, *sides(broker, broker), *hosts, *UNTIL_EMPTY).ends_with(0)
    assert done.out == "moved 1 message\n"
    with dial(broker, host="depot") as peer:
        peer.subscribe(queue)
        assert peer.receive().text == "hello"


@pytest.mark.parametrize(
    ("host", "source", "target"),
    [
        ("localhost", "{}", "{}"),
        ("127.0.0.1", "{}.>", "{}.all"),
        ("127.0.0.1", "{0}.a,{0}.b", "{}.b"),
    ],
)
def test_a_circle_under_another_name_is_refused(shovel, ours, queue, host, source, target):
    flags = ["--from", ours.address, "--to", f"{host}:{ours.port}", *UNTIL_EMPTY]
    refused = shovel(source.format(queue), *flags, "--to-destination", target.format(queue))
    assert "the source and the target are the same" in refused.ends_with(1).errors
