import subprocess
import sys
from pathlib import Path

import pytest

from stompbroker._process import BrokerProcess

EXAMPLES = Path(__file__).parent.parent / "examples"
TURNS = ["first"] * 3 + ["second"] * 5 + ["first"] * 2
OUTPUTS = {
    "no_buffering": [f"{name} {number}" for number, name in enumerate(TURNS, 1)],
    "push_and_pull": ["prefetch 3 leaves others: 4 5", "prefetch 0 leaves others: 2 3 4 5"],
    "red_and_blue": ["blue consumer: the blue one", "red consumer: 1000 messages"],
    "request_reply": ["BY SELECTOR", "BY NAMED QUEUE", "AND AGAIN"],
    "tags_and_retries": [
        "order paid, attempt 1",
        "order shipped, attempt 1",
        "order paid, attempt 2",
        "order viewed, left for others",
    ],
    "twisted_consumer": ["working on wash", "working on dry", "working on fold"],
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.mark.parametrize("name", OUTPUTS)
def test_example_prints_what_it_promises_each_time_it_is_run(broker, name):
    for _ in range(2):
        command = [sys.executable, EXAMPLES / f"{name}.py", broker.address]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        assert result.stdout.splitlines() == OUTPUTS[name]
