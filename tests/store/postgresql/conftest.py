import pytest

from stompbroker.store.postgresql import lease


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture(autouse=True)
def watch_closely(monkeypatch):
    monkeypatch.setattr(lease, "WATCH_SECONDS", 0.02)
