import pytest

from stompbroker.store import Database
from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.store.support import Clock, with_queues


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def sqlite_url(path):
    return f"sqlite:///{path}"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def open_store(clock):
    opened = []

    def open_store(url, max_size=None):
        opened.append(Database.open(url, max_size, clock))
        return opened[-1]

    yield open_store
    for database in opened:
        database.close()


@pytest.fixture
def database(url, open_store):
    """Has the queues A and B."""
    return with_queues(open_store(url))
