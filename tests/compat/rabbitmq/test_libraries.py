"""Other people's libraries, unmodified, in their RabbitMQ forms."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compat.support import UNDER_TEST
from tests.support import PATIENCE, need_program, unavailable

ROOT = Path(__file__).parents[3]
DJANGO_STOMP = ROOT / "build" / "django-stomp"


@pytest.mark.parametrize(
    ("destination", "source"),
    [
        ("/queue/{}", "/queue/{}"),
        ("/queue/Consumer.app.VirtualTopic.{}", "/topic/VirtualTopic.{}"),
    ],
)
def test_django_stomp_gets_each_job_once_and_dead_letters_a_failure(
    broker, client, name, destination, source
):
    if not DJANGO_STOMP.exists():
        unavailable("`make build/django-stomp`")
    destination, source = destination.format(name), source.format(name)
    program = [sys.executable, Path(__file__).with_name("django_worker.py")]
    output = subprocess.check_output(
        [*program, str(broker.port), destination, source],
        env={**os.environ, "PYTHONPATH": str(DJANGO_STOMP)},
        timeout=2 * PATIENCE,
    )
    assert json.loads(output) == ["first", "bad", "last"]
    queue = destination.removeprefix("/queue/")
    assert client.drain(f"DLQ.{queue}") == ['{"job": "bad"}']
    assert client.drain(queue) == []


def test_stompjs(broker, name):
    if not (ROOT / "tests/js/node_modules").exists():
        unavailable("`npm install` in tests/js")
    address = broker.banner["websocket"] if UNDER_TEST == "stompbroker" else broker.websocket
    output = subprocess.check_output(
        [need_program("node"), ROOT / "tests/js/rabbitmq.js", f"ws://{address}/ws", name],
        timeout=PATIENCE,
    )
    assert json.loads(output) == {
        "news": [f"/exchange/events/{name}.paid.eu", "żółw"],
        "redelivered": "true",
        "dead": [f"/queue/{name}.dead", "żółw"],
        "reply": ["/temp-queue/answers", "ping pong"],
    }
