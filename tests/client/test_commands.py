"""`stompbroker send` and `stompbroker receive`, run as a shell would."""

import json
import os
import pty
import subprocess
import sys

import pytest

from tests.client.support import drain, take
from tests.support import PATIENCE


@pytest.fixture
def command(broker, queue):
    def words(name, *rest):
        return [sys.executable, "-m", "stompbroker", name, queue, *rest, "--broker", broker.address]

    return words


@pytest.fixture
def run(command):
    def finish(*words, stdin=b"", stdout=subprocess.PIPE):
        result = subprocess.run(
            command(*words), input=stdin, stdout=stdout, stderr=subprocess.PIPE, timeout=60
        )
        return result.returncode, result.stdout, result.stderr.decode()

    return finish


def test_bodies_come_from_arguments_files_and_standard_input(run, connection, queue, tmp_path):
    (tmp_path / "file").write_bytes(b"two\nlines\n")
    assert run("send", "a", "é", "--file", tmp_path / "file") == (0, b"", "")
    assert run("send", stdin=b"whole\n")[0] == 0
    assert run("send", "--lines", stdin=b"x\r\n\ny")[0] == 0
    assert drain(connection, queue) == ["a", "é", "two\nlines\n", "whole\n", "x", "", "y"]


def test_json_lines_carry_headers_and_any_body(run):
    run("send", "-H", "url: http://x", "text", b"\xff")
    status, output, _ = run("receive", "--json", "--timeout", "0")
    text, binary = map(json.loads, output.splitlines())
    assert (status, text["body"], text["headers"]["url"]) == (0, "text", "http://x")
    assert binary["body_base64"] == "/w=="


def test_count_and_selector_leave_the_other_messages_untouched(run, connection, queue):
    for text in "1234":
        connection.send(queue, text, {"n": text})
    assert run("receive", "--selector", "n > 1", "--count", "2") == (0, b"2\n3\n", "")
    left = take(connection.subscribe(queue), 2)
    assert [(m.text, m.headers.get("redelivered")) for m in left] == [("1", None), ("4", None)]


def test_too_few_messages_exit_3(run, connection, queue):
    connection.send(queue, "only")
    assert run("receive", "--count", "2", "--timeout", "0.1") == (3, b"only\n", "")


def test_browsing_ends_by_itself_and_takes_nothing(run, connection, queue):
    connection.send(queue, "stays")
    assert run("receive", "-H", "browser:true") == (0, b"stays\n", "")
    assert drain(connection, queue) == ["stays"]


def test_failed_send_says_how_many_were_confirmed(run, connection, queue):
    status, _, errors = run("send", "--lines", stdin=b"a\nb\n" + b"x" * 9_000_000 + b"\nc\n")
    assert status == 1
    assert "max_body" in errors
    assert errors.endswith("(2 confirmed)\n")
    assert drain(connection, queue) == ["a", "b"]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["send", "a", "--file", "no-such-file"], 1, "cannot read no-such-file"),
        (["send", "a", "--tls-ca", "no-such-file"], 1, "--tls-ca"),
        (["send", "a", "--login", "alice"], 1, "STOMP_PASSCODE"),
        (["send", "a", "-H", "nocolon"], 2, "NAME:VALUE"),
        (["receive", "--selector", "a ="], 1, "selector"),
        (["receive", "--count", "0"], 2, "--count"),
    ],
)
def test_mistake_is_named_and_nothing_is_sent(run, connection, queue, words, status, cause):
    actual, _, errors = run(*words)
    assert (actual, cause in errors, "Traceback" in errors) == (status, True, False)
    assert drain(connection, queue) == []


def test_message_that_cannot_be_written_stays_in_the_queue(run, connection, queue):
    connection.send(queue, "kept")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert run("receive", stdout=pipe) == (141, None, "")
    assert drain(connection, queue) == ["kept"]


def test_body_cannot_drive_a_terminal(run, connection, queue):
    connection.send(queue, b"\x1b[2J\xff")
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as output:
        run("receive", "--count", "1", stdout=output)
        assert shown.readline() == b"\\x1b[2J\\xff\r\n"


def test_stream_prints_each_message_at_once_until_it_is_terminated(command, connection, queue):
    with subprocess.Popen(command("receive"), stdout=subprocess.PIPE) as process:
        try:
            connection.send(queue, "live")
            assert process.stdout.readline() == b"live\n"
        finally:
            process.terminate()
        assert process.wait(PATIENCE) == 143
