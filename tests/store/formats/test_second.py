"""Stores of the second format, as the release wrote them."""

import pytest

from stompbroker.store import copying
from tests.store.formats import second
from tests.store.support import run_sql
from tests.store.test_upgrade import FORMAT


@pytest.fixture
def old(url):
    second.restore(url)
    assert run_sql(url, FORMAT) == [("0002",)]
    return url


def test_it_opens_whole(old):
    with second.open_world(old) as world:
        second.check(world)


def test_it_is_copied_and_backed_up_without_being_upgraded(old, tmp_path):
    copying.copy_store(old, f"sqlite:///{tmp_path}/copy.db", lambda *now: None)
    copying.back_up(old, tmp_path / "backup.db")
    for name in ("copy.db", "backup.db"):
        with second.open_world(f"sqlite:///{tmp_path}/{name}") as world:
            second.check(world)
    assert run_sql(old, FORMAT) == [("0002",)]
