import logging

import pytest

from tests.operations.support import OperatedWorld


@pytest.fixture
def make_world(tmp_path, caplog):
    worlds = []

    def make(settings=""):
        worlds.append(OperatedWorld(tmp_path, settings))
        return worlds[-1]

    caplog.set_level(logging.INFO, "stompbroker")
    yield make
    for world in worlds:
        world.close()
    # A background round logs what it raises, and goes on.
    assert [record.exc_text for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
def world(make_world):
    return make_world()
