"""The commands over the API, but for export and import."""

import subprocess
import sys

import pytest

from stompbroker.cli import SHELL_COMMANDS
from tests.api.support import route
from tests.support import free_port, wait_until

HOSTILE = "\x1b]0;owned\x07\x9b2J\u202e"


def fill(peer, queue, count=4):
    for n in range(count):
        peer.send(queue, f"body {n}", n=n)


def numbers(api, queue):
    return [int(each["headers"]["n"]) for each in api.items(route(queue, "messages"))]


def test_lists_are_tables_or_json(shell, peer, queue, name):
    fill(peer, queue)
    peer.subscribe(queue, prefetch=1, selector="n >= 0")
    peer.receive()
    titles, row = shell("queues", "--search", name).out.splitlines()
    assert titles.split()[:2] == ["QUEUE", "READY"]
    assert row.split()[:5] == [name, "3", "1", "0", "1"]
    assert shell("queues", "--search", name, "--json").json["items"][0]["ready"] == 3
    assert "window-full" in shell("consumers", "--queue", queue).out
    assert shell("queues", "--search", "absent") == (0, b"No queues.\n", "")
    assert shell("queues", "--search", "absent", "--json").json == {"items": [], "more": False}
    described = shell("describe", queue).out
    assert "4 enqueued" in described and "n >= 0" in described and "persistent = true" in described

    listed = shell("messages", queue, "--limit", 2)
    assert [line.split()[1] for line in listed.out.splitlines()] == ["STATE", "in-flight", "ready"]
    assert "--all" in listed.error
    found = shell("messages", name, "--selector", "n > 1", "--json").json
    assert ([each["preview"] for each in found["items"]], found["more"]) == (
        ["body 2", "body 3"],
        False,
    )
    assert "window-full" in shell("why", name).out
    second = found["items"][0]["id"]
    assert shell("why", name, second, "--json").json["state"] == "ready"
    assert second in shell("search", "BODY 2", "--queue", name).out
    assert "\n  body 2\n" in shell("show", second).out
    assert shell("show", second, "--raw").data == b"body 2"


def test_users_text_never_reaches_the_terminal_as_it_is(shell, broker, connect, queue):
    queue += HOSTILE
    peer = connect(broker, {"client-id": HOSTILE})
    peer.send(queue, HOSTILE, {HOSTILE: HOSTILE})
    peer.send(queue, HOSTILE, AMQ_SCHEDULED_DELAY=3_600_000)
    peer.subscribe(queue, selector=f"a = '{HOSTILE}'")
    peer.subscribe(f"/topic/{HOSTILE}")
    message = shell("messages", queue, "--json").json["items"][0]["id"]
    for words in (
        *(["status"], ["queues"], ["topics"], ["consumers"], ["connections"], ["schedules"]),
        *(["describe", queue], ["messages", queue], ["search", "owned"], ["show", message]),
        *(["why", queue], ["export", queue], ["pause", queue], ["resume", f"{queue}-absent"]),
        *(["purge", queue, "--all"], ["jobs"], ["delete", queue]),
    ):
        for form in ([], ["--json"]):
            outcome = shell(*words, *form, typed=b"y\n")
            text = outcome.out + outcome.error
            assert text and text.replace("\n", "").isprintable(), words
            assert "does not answer" not in text


def test_a_destructive_command_needs_a_choice_and_consent(shell, api, peer, queue, name):
    fill(peer, queue)
    assert shell("purge", name, "--yes").status == 2
    assert shell("purge", name, "--selector", "", "--yes").status == 2
    piped = shell("purge", name, "--all", stdin=b"y\n")
    assert piped.status == 2 and "--yes" in piped.error
    for words in (["purge", name, "--all"], ["delete", name]):
        declined = shell(*words, typed=b"\n")
        assert declined.status == 1 and "4 messages" in declined.error
    assert numbers(api, queue) == [0, 1, 2, 3]

    done = shell("purge", name, "--selector", "n < 2", typed=b"y\n")
    assert done == (0, f"Deleted 2 messages of {name}.\n".encode(), done.error)
    assert done.error == f"Delete 2 messages of {name}? [y/N] "
    moved = shell("move", name, "--all", "--to", f"{queue}2", typed=b"yes\n")
    assert moved.status == 0 and "which is a new queue" in moved.error
    assert numbers(api, f"{queue}2") == [2, 3]
    assert shell("delete", f"{name}2", "--yes", "--json").json == {"count": 2}


def test_a_job_that_cannot_finish_says_how_far_it_came(shell, peer, queue, name):
    fill(peer, queue)
    outcome = shell("move", name, "--all", "--to", f"small.{name}", "-y", "--json")
    assert (outcome.status, outcome.json["count"]) == (1, 3)
    assert "max_length is 3" in outcome.error


def test_retry_replay_and_erase(shell, api, peer, name):
    queue = f"/queue/kept.{name}"
    fill(peer, queue, 2)
    subscription = peer.subscribe(queue)
    first, second = peer.receive(), peer.receive()
    peer.ack(first)
    peer.nack(second, requeue="false")
    peer.request("UNSUBSCRIBE", id=subscription)
    dead = ["ActiveMQ.DLQ", "--id", second.headers["message-id"], "-y"]
    assert shell("retry", *dead).out == "Retried 1 message of ActiveMQ.DLQ.\n"
    assert shell("replay", queue).status == 2
    assert "Replayed 1 archived" in shell("replay", queue, "--since", 1, typed=b"y\n").out
    assert numbers(api, queue) == [1, 0]
    assert "Erased 1 archived" in shell("erase", "--queue", queue, "--all", typed=b"y\n").out


def test_pause_limit_cancel_and_disconnect(shell, api, broker, connect, queue, name):
    peer = connect(broker, {"client-id": name})
    peer.send(queue, AMQ_SCHEDULED_CRON="0 0 1 1 *")
    assert shell("pause", name).status == 0 and api.get(route(queue))["paused"]
    assert shell("resume", name, "--json").json["paused"] is False
    assert shell("limit", name, 5).out == f"The prefetch on {name} is capped at 5.\n"
    assert shell("limit", name, "policy", "--json").json["max_prefetch"] is None
    schedule = shell("schedules", "--destination", queue).out.splitlines()[1]
    assert "cron 0 0 1 1 *" in schedule
    assert shell("cancel", schedule.split()[0], "-y").status == 0
    assert api.items("/schedules", destination=queue) == []
    (connection,) = shell("connections", "--search", name, "--json").json["items"]
    assert shell("disconnect", connection["id"], typed=b"y\n").status == 0
    assert "operator" in peer.error()


def test_disconnect_takes_the_consumer_that_a_warning_names(shell, broker, connect, queue, name):
    peer = connect(broker)
    peer.subscribe(queue)
    (consumer,) = shell("consumers", "--queue", name, "--json").json["items"]
    assert shell("disconnect", consumer["id"] + "0", "-y").status == 4
    done = shell("disconnect", consumer["id"], "-y")
    assert done.out == f"Disconnected {consumer['connection']}, which held 0 messages.\n"
    assert "operator" in peer.error()


@pytest.mark.parametrize("name", ["..", "a/b?c#d%2F", "-", "grüß 日本"])
def test_any_name_reaches_its_queue(shell, peer, name):
    peer.send(f"/queue/{name}")
    assert shell("delete", name, "-y", "--json").json == {"count": 1}


def test_exit_statuses_tell_the_causes_apart(shell, peer, queue):
    peer.send(queue)
    assert shell("messages", queue, "--selector", "a ==")[:2] == (1, b"")
    assert shell("queues", "--json", url=f"http://127.0.0.1:{free_port()}")[:2] == (2, b"")
    assert shell("pause", "absent") == (4, b"", "stompbroker: there is no queue 'absent'\n")


def test_no_list_gives_more_than_its_limit(shell, api, peer, queue):
    for destination in (queue, f"{queue}2"):
        peer.send(destination, AMQ_SCHEDULED_CRON="0 0 1 1 *")
        fill(peer, destination, 2)
        peer.subscribe(destination, selector="n < 0")
        peer.subscribe(destination.replace("queue", "topic"))
        shell("purge", destination, "--selector", "n < 0", "-y")
    wait_until(lambda: len(api.items("/warnings")) > 1)
    lists = "/jobs", "/queues", "/topics", "/consumers", "/warnings", "/schedules", "/search"
    for path in (*lists, route(queue, "messages"), route(queue, "export")):
        page = api.get(path, limit=1)
        assert (len(page["items"]), bool(page["next"])) == (1, True), path


@pytest.mark.parametrize("command", [name for group in SHELL_COMMANDS.values() for name in group])
def test_every_command_takes_the_same_connection_flags(shell, command):
    usage = shell(command, "--help").out
    assert all(flag in usage for flag in ("--json", "--vhost", "--login", "--tls-certificate"))


def test_receive_can_write_a_body_exactly(broker, peer, queue):
    body = bytes(range(256))
    peer.send(queue, body, {"content-length": 256})
    words = ["receive", queue, "--raw", "--count", "1", "--broker", broker.address]
    assert subprocess.check_output([sys.executable, "-m", "stompbroker", *words]) == body


@pytest.mark.parametrize("header", ["x-2fa", "in", "a:b\\c"])
def test_a_quoted_name_selects_among_stored_messages(shell, peer, queue, header):
    for value in ("off", "on"):
        peer.send(queue, value, {header: value})
    selector = f"\"{header}\" = 'on'"
    assert [each["body"] for each in shell("export", queue, "--selector", selector).records] == [
        "on"
    ]
    peer.subscribe(queue, selector=selector)
    assert peer.receive().text == "on"


def test_an_id_may_follow_a_flag_and_one_that_is_not_there_gives_4(shell, peer, queue):
    peer.send(queue, "only")
    (message,) = shell("messages", queue, "--json").json["items"]
    assert shell("why", queue, "--json", message["id"]).json["state"] == "ready"
    purge = ["purge", queue, "--id", message["id"], "--yes"]
    assert shell(*purge).status == 0
    again = shell(*purge)
    assert (again.status, again.error) == (4, "stompbroker: no waiting message has such an id\n")


def test_an_error_stays_out_of_the_results_when_standard_error_is_closed(shell, monkeypatch, queue):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stderr", None)
        assert shell("export", queue)[:2] == (4, b"")


def test_a_wrong_url_does_not_pass_for_a_missing_queue(shell, broker, queue):
    outcome = shell("describe", queue, url=f"{broker.console_url.rstrip('/')}/api/v1")
    assert outcome.status == 2 and "check --url" in outcome.error
