"""`stompbroker send` and `stompbroker receive`, run as a shell would."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stompbroker.cli import main
from stompbroker.commands.common import ask_passcode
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
        (["send", "a", "--file", "."], 1, "cannot read ."),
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


def test_body_before_the_destination_is_refused(broker, queue, capsys):
    assert main(["send", "hello", queue, "--broker", broker.address]) == 2
    assert "destination comes first" in capsys.readouterr().err


def test_interrupted_send_says_how_many_were_confirmed(command, connection, queue):
    with subprocess.Popen(
        command("send", "--lines"),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    ) as process:
        process.stdin.write(b"a\nb\n")
        take(connection.subscribe(queue), 2)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
        # The signal can land while the second is being written.
        assert re.search(rb"\([12] confirmed\)\n$", process.stderr.read())


@pytest.mark.parametrize(("name", "redirection"), [("send", "<&-"), ("receive", ">&-")])
def test_closed_stream_is_named(command, connection, queue, name, redirection):
    connection.send(queue, "kept")
    words = ["sh", "-c", f'exec "$@" {redirection}', "sh", *command(name)]
    result = subprocess.run(words, stderr=subprocess.PIPE, timeout=60)
    assert (result.returncode, result.stderr.endswith(b"it is closed\n")) == (1, True)
    assert drain(connection, queue) == ["kept"]


@pytest.mark.parametrize("name", ["status", "check-config", "hash-password"])
def test_closed_pipe_ends_a_command_quietly(broker, name):
    flags = ["--url", broker.console_url] if name == "status" else []
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        words = [sys.executable, "-m", "stompbroker", name, *flags]
        result = subprocess.run(words, input=b"secret", stdout=pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, b"")


def test_status_on_the_stomp_port_says_that_it_is_no_console(broker, capsys):
    assert main(["status", "--url", f"http://{broker.address}"]) == 2
    assert "is not HTTP" in capsys.readouterr().err


def test_ctrl_d_at_the_prompt_is_a_missing_password(monkeypatch):
    def end_of_input(prompt):
        raise EOFError

    monkeypatch.delenv("STOMP_PASSCODE", raising=False)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("getpass.getpass", end_of_input)
    with pytest.raises(ValueError, match="--login needs the password"):
        ask_passcode("--login")


def test_messaging_commands_of_the_first_guide_work(broker):
    guide = Path(__file__).parents[2] / "docs" / "getting-started.md"
    for line in re.findall(r"^stompbroker ((?:send|receive) .*)", guide.read_text(), re.MULTILINE):
        words = [sys.executable, "-m", "stompbroker", *shlex.split(line)]
        output = subprocess.check_output([*words, "--broker", broker.address], timeout=60)
    assert output == b"second\n"
