import pytest

from tests.faults.support import Store
from tests.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture
def sqlite_store(tmp_path):
    return Store(f"sqlite:///{tmp_path / 'store.db'}")


@pytest.fixture
def postgres_store(request):
    return Store(request.getfixturevalue("postgres_url"))


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    """Name it before `start_broker`, so that the broker stops before its database goes."""
    return request.getfixturevalue(f"{request.param}_store")
