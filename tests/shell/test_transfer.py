"""`stompbroker export` and `stompbroker import`."""

import base64
import json
import os
import pty
import random
import re
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from functools import partial

import pytest

from tests.api.support import route
from tests.support import wait_until

SAMPLE = '{"body": "grüß"}\n{"headers": {"n": 1, "on": true}, "body_base64": "/w=="}\n'


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def numbered(count):
    return lines(*({"body": str(n)} for n in range(count)))


def anywhere(records):
    """Without what an import makes anew."""
    for record in records:
        del record["headers"]["message-id"], record["headers"]["destination"]
    return records


def test_a_round_trip_keeps_everything_but_ids(shell, api, peer, queue):
    large = random.Random(1).randbytes(3 << 20)
    odd = {"a:b": "c\\d\ne", "ключ": " é ", "empty": "", "reply-to": "/queue/answers"}
    peer.send(queue, "later", AMQ_SCHEDULED_DELAY=3_600_000)
    peer.send(queue, "yearly", AMQ_SCHEDULED_CRON="0 0 1 1 *")
    peer.send(queue, b"\0\xff", odd | {"content-length": 2})
    peer.send(queue, large, {"content-length": len(large)}, priority=9)
    peer.send(queue, "\x01" * 300_000, JMSXGroupID="g", expires=4_000_000_000_000)
    peer.send(queue, "", persistent="false")
    peer.subscribe(queue, prefetch=2)
    held = [peer.receive(), peer.receive()]

    exported = shell("export", queue)
    assert [len(each.get("body", "")) for each in exported.records] == [0, 0, 300_000, 0, 5, 6]
    assert base64.b64decode(exported.records[1]["body_base64"]) == large
    assert api.get(route(queue))["ready"] == 2
    imported = shell("import", f"{queue}2", stdin=exported.data)
    assert imported.status == 0 and imported.out.startswith("Imported 6 messages into")
    assert anywhere(shell("export", f"{queue}2").records) == anywhere(exported.records)
    peer.subscribe(f"{queue}2", prefetch=2)
    for original in held:
        copy = peer.receive()
        assert copy.body == original.body
        assert copy.headers.keys() == original.headers.keys()
    assert api.get(route(f"{queue}2"))["delayed"] == 2


def test_dead_letters_of_a_durable_subscription_can_be_retried_after_it(
    shell, broker, connect, name
):
    peer = connect(broker, {"client-id": name})
    peer.subscribe(f"/topic/{name}", {"activemq.subscriptionName": "s"})
    for n in range(2):
        peer.send(f"/topic/{name}", str(n), {"stompbroker.unique-key": "same"}, test=name)
        peer.nack(peer.receive(), requeue="false")
    exported = shell("export", "ActiveMQ.DLQ", "--selector", f"test = '{name}'")
    assert shell("import", name, "--json", stdin=exported.data).json["count"] == 2
    assert shell("retry", name, "--all", "-y", "--json").json["count"] == 2
    assert [peer.receive().text for _ in range(2)] == ["0", "1"]

    assert shell("import", f"/durable/{name}/s", stdin=lines({"body": "2"})).status == 0
    direct = peer.receive()
    assert (direct.text, direct.headers["destination"]) == ("2", f"/topic/{name}")


def test_a_topics_schedule_is_imported_as_one(shell, peer, name):
    peer.send(f"/topic/{name}", "tick", AMQ_SCHEDULED_DELAY=3_600_000)
    (record,) = shell("export", f"/scheduled/topic/{name}").records
    peer.subscribe(f"/topic/{name}2")
    given = lines(record | {"due": time.time()}, {"body": "not scheduled"})
    outcome = shell("import", f"/scheduled/topic/{name}2", stdin=given)
    assert "line 2: a topic's schedule takes only" in outcome.error
    assert peer.receive().text == "tick"


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.encode("utf-16-be"),
        SAMPLE.replace("\n", "\r\n").encode("utf-16"),
        SAMPLE.replace("\n", "\r").encode(),
        ("\n" + SAMPLE.replace("\n", " \n\t\n")).encode(),
        SAMPLE.strip().encode(),
        b"".join(line.encode("utf-8-sig") for line in SAMPLE.splitlines(keepends=True)),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(shell, queue, tmp_path, data):
    (tmp_path / "saved").write_bytes(data)
    assert shell("import", queue, tmp_path / "saved").status == 0
    text, binary = shell("export", queue).records
    assert (text["body"], binary["body_base64"]) == ("grüß", "/w==")
    assert (binary["headers"]["n"], binary["headers"]["on"]) == ("1", "true")


BAD_LINES = {
    "at column 10": b'{"body": }',
    "not a JSON object": b'"text"',
    "a line of its own": b"[",
    "save the file as UTF-8": b'{"body": "\xe9"}',
    "unknown field 'Body'": b'{"Body": "a"}',
    "body must be a string": b'{"body": {"a": 1}}',
    "not valid Unicode": b'{"body": "\\ud800"}',
    "not base64": b'{"body_base64": "*"}',
    "epoch seconds": b'{"due": NaN}',
    "cannot hold a NUL": b'{"headers": {"a": "\\u0000"}}',
    "priority": b'{"headers": {"priority": "high"}}',
    "JMSXDeliveryCount": b'{"headers": {"JMSXDeliveryCount": "many"}}',
    "max_body": lines({"body": "x" * (5 << 20)}).strip(),
    "apart from its body": lines({"headers": {"a": "x" * (2 << 20)}}).strip(),
}


@pytest.mark.parametrize("cause", BAD_LINES)
def test_a_bad_line_is_named_and_only_those_before_it_go_in(shell, api, queue, cause):
    outcome = shell("import", queue, stdin=numbered(2) + b"\n" + BAD_LINES[cause] + b"\n{}\n")
    assert outcome.status == 1
    assert outcome.error.startswith("stompbroker: line 4: ") and cause in outcome.error
    assert outcome.error.endswith("; 2 messages went in\n")
    assert api.get(route(queue))["ready"] == 2


def test_order_and_line_numbers_hold_over_many_requests(shell, queue):
    outcome = shell("import", queue, "--json", stdin=numbered(2500) + b'{"due": "soon"}')
    assert outcome.json["count"] == 2500 and outcome.json["error"].startswith("line 2501: ")
    assert [int(each["body"]) for each in shell("export", queue).records] == list(range(2500))


def test_a_full_queue_and_a_wrong_target_are_reported(shell, name):
    full = shell("import", f"small.{name}", stdin=numbered(5))
    assert "line 4: " in full.error and "max_length is 3; 3 messages went in" in full.error
    for target in ("/topic/a", "a.>", "/durable/no/such", "a,b", "/scheduled/topic/>"):
        outcome = shell("import", target, stdin=numbered(1))
        assert outcome.status == 1 and "are imported into a queue" in outcome.error
    assert shell("import", name, "/no/such/file").status == 1
    assert shell("export", "absent")[:2] == (4, b"")


def test_dedup_ids_make_an_import_safe_to_repeat(shell, queue):
    given = [{"headers": {"stompbroker.dedup-id": n}} for n in range(3)]
    shell("import", queue, stdin=lines(*given[:2]))
    again = shell("import", queue, "--json", stdin=lines(*given))
    assert again.json == {"count": 1, "duplicates": 2, "error": None}


def command(broker, *words):
    return [sys.executable, "-m", "stompbroker", *words, "--url", broker.console_url]


def test_progress_shows_on_a_terminal(broker, api, queue):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    os.set_blocking(screen, False)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": terminal}
    with subprocess.Popen(command(broker, "import", queue), **pipes) as process:

        def shown():
            process.stdin.write(numbered(1000))
            with suppress(BlockingIOError):
                return b" messages" in os.read(screen, 4096)

        wait_until(shown)
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 0
    api.post(route(queue, "delete"))


def imported(broker):
    """How many messages it has logged as committed."""
    counts = re.findall(r"imported ([\d,]+) message", broker.log())
    return sum(int(count.replace(",", "")) for count in counts)


def test_a_broker_that_is_killed_leaves_what_was_reported(shell, start_broker):
    broker = start_broker()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command(broker, "import", "q", "--json"), **pipes) as importing:
        importing.stdin.write(numbered(3000))
        importing.stdin.flush()
        wait_until(lambda: imported(broker) == 3000)
        with subprocess.Popen(command(broker, "export", "q"), **pipes) as exporting:
            exporting.stdout.readline()
            broker.kill()
            assert b"the export is cut short after 1,000" in exporting.communicate()[1]
        out, error = importing.communicate(numbered(1))
    assert (importing.returncode, exporting.returncode) == (2, 2)
    assert json.loads(out)["count"] == 3000 and b"3,000 messages went in" in error
    broker.start()
    assert len(shell("export", "q", url=broker.console_url).records) == 3000


def start_import(broker, *words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command(broker, "import", *words), **pipes, **options)


def ready(api, queue):
    reply = api.request("GET", route(queue))
    return reply.json["ready"] if reply.status == 200 else 0


def test_a_line_from_a_slow_pipe_does_not_wait_for_a_full_batch(broker, api, queue):
    with start_import(broker, queue, stdin=subprocess.PIPE) as importing:
        for count in (1, 2):
            importing.stdin.write(numbered(1))
            importing.stdin.flush()
            wait_until(lambda count=count: ready(api, queue) == count)
        assert importing.communicate()[0].startswith(b"Imported 2 messages")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_import_says_exactly_where_to_go_on(broker, api, queue, tmp_path, stop):
    (file := tmp_path / "spaced.jsonl").write_bytes(b'{"body": "x"}\r\n\r\n' * 500_000)
    heeded = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with start_import(broker, queue, file, "--json", preexec_fn=heeded) as importing:
        wait_until(lambda: ready(api, queue) > 1000)
        importing.send_signal(stop)
        out, error = importing.communicate()
    count = ready(api, queue)
    assert (importing.returncode, json.loads(out)["count"]) == (128 + stop, count)
    assert error.decode().endswith(f"after line {2 * count - 1}; {count:,} messages went in\n")


def test_the_file_may_follow_a_flag(shell, queue, tmp_path):
    (file := tmp_path / "two.jsonl").write_bytes(numbered(2))
    assert shell("import", queue, "--json", file).json["count"] == 2
