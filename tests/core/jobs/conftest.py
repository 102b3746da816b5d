import pytest

from tests.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def on_each_store(request, make_world):
    """As `make_world`, for what depends on the store's answers."""
    if request.param == "sqlite":
        return make_world
    store = f"\n[store]\nurl = {request.getfixturevalue('postgres_url')}"
    # The worlds must close before their database is dropped.
    worlds = []
    request.addfinalizer(lambda: [world.store.database.close() for world in worlds])

    def make(settings=""):
        worlds.append(make_world(settings + store))
        return worlds[-1]

    return make
