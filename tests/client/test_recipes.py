"""Runs the programs of docs/reference/recipes.md, and those of the first page before it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.client import Connection
from tests.client.support import take

DOCS = Path(__file__).parents[2] / "docs"
FIRST_PAGE = (DOCS / "job-queue.md").read_text()
PAGE = (DOCS / "reference/recipes.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
CONNECT, *RECIPES = SECTIONS
ENDINGS = ["connection.close()", "connection.disconnect(receipt='end')"]


def blocks(title, language):
    return re.findall(rf"```{language}\n(.*?)```", SECTIONS[title], re.DOTALL)


@pytest.fixture(scope="module", params=[0, 1], ids=["client", "stomp.py"])
def library(request):
    """The place of its program in each section."""
    return request.param


@pytest.fixture(scope="module")
def broker(library, tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("recipes"), "") as process:
        yield process


@pytest.mark.parametrize("title", RECIPES)
def test_recipe_prints_what_the_page_says(broker, library, title):
    parts = blocks(CONNECT, "python"), blocks(title, "python"), ENDINGS
    program = "\n".join(part[library] for part in parts).replace("61613", str(broker.port))
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, [result.stdout]) == (0, blocks(title, "text")), result.stderr
    if title == "Keep a long job":
        with Connection(broker.address) as connection:
            assert connection.subscribe("/queue/exports", prefetch=0).receive(2) is None


def test_the_first_pages_worker_does_its_jobs_under_its_settings(start_broker):
    (settings,) = re.findall(r"```ini\n(.*?)```", FIRST_PAGE, re.DOTALL)
    broker = start_broker(settings)
    page = FIRST_PAGE.replace("61613", str(broker.port))
    sender, worker = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    subprocess.run([sys.executable, "-c", sender], check=True, timeout=60)
    with subprocess.Popen([sys.executable, "-c", worker], stdout=subprocess.PIPE) as process:
        try:
            lines = [process.stdout.readline() for _ in range(3)]
        finally:
            process.kill()
    assert lines == [b"resizing %d.jpg\n" % number for number in (1, 2, 3)]

    with Connection(broker.address) as connection:
        connection.send("/queue/jobs.a", "job")
        take(connection.subscribe("/queue/jobs.a"), 1)[0].nack(requeue=False)
        assert take(connection.subscribe("/queue/dead.jobs.a"), 1)[0].text == "job"
