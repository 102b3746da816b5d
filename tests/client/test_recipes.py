"""Runs the programs of docs/reference/recipes.md, against a broker that has the page's settings."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.client import Connection
from tests.client.support import take

PAGE = (Path(__file__).parents[2] / "docs/reference/recipes.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
CONNECT, *RECIPES, SETTINGS = SECTIONS
ENDINGS = ["connection.close()", "connection.disconnect(receipt='end')"]


def blocks(title, language):
    return re.findall(rf"```{language}\n(.*?)```", SECTIONS[title], re.DOTALL)


@pytest.fixture(scope="module", params=[0, 1], ids=["client", "stomp.py"])
def library(request):
    """The place of its program in each section."""
    return request.param


@pytest.fixture(scope="module")
def broker(library, tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("recipes"), *blocks(SETTINGS, "ini")) as process:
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


def test_settings_give_each_queue_its_own_dead_letters(broker):
    with Connection(broker.address) as connection:
        connection.send("/queue/jobs.a", "job")
        take(connection.subscribe("/queue/jobs.a"), 1)[0].nack(requeue=False)
        assert take(connection.subscribe("/queue/dead.jobs.a"), 1)[0].text == "job"
