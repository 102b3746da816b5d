import pytest

from tests.core.harness import World


@pytest.fixture
def make_world(tmp_path):
    worlds = []

    def make(settings=""):
        worlds.append(World(tmp_path, settings))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()


@pytest.fixture
def world(make_world):
    return make_world()
