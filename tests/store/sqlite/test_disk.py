import sys
from pathlib import Path

import pytest

from tests.store.sqlite.cramped import Filling
from tests.store.support import (
    commit,
    delete,
    finish_chores,
    on_a_small_disk,
    row,
    run,
    with_queues,
)

MB = 1 << 20


def check_scenario(name, folder, *wrapper):
    result = run(*wrapper, sys.executable, "-m", "tests.store.sqlite.cramped", name, folder)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", ["file_size_limit", "file_size_limit_ignored"])
def test_under_a_file_size_limit_the_store_fills_drains_and_recovers(name, tmp_path):
    check_scenario(name, tmp_path)


def test_a_move_uses_the_space_that_it_frees_if_there_is_no_other(tmp_path):
    check_scenario("moves_with_no_room_for_their_copies", tmp_path)


@pytest.mark.parametrize(
    "name", ["small_disk", "small_disk_ignored", "disk_filled_by_another_program"]
)
def test_on_a_full_disk_the_store_drains_and_recovers(name, tmp_path):
    check_scenario(name, tmp_path, *on_a_small_disk(tmp_path))


@pytest.mark.parametrize(
    "name", ["archive_gives_way", "archive_on_a_disk_filled_by_another_program"]
)
def test_on_a_full_disk_the_archive_gives_way(name, tmp_path):
    check_scenario(name, tmp_path, *on_a_small_disk(tmp_path))


def test_under_a_file_size_limit_the_archive_gives_way(tmp_path):
    check_scenario("archive_under_a_file_size_limit", tmp_path)


def test_a_small_max_size_keeps_all_the_files_small(tmp_path):
    store = Filling(tmp_path, max_size=MB)
    for _ in range(5):
        store.fill_room()
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2.5 * MB
        store.drain()
    store.database.close()


def test_the_file_shrinks_after_a_backlog_drains_and_the_wal_stays_bounded(tmp_path):
    store = Filling(tmp_path)
    file, wal = tmp_path / "store.db", tmp_path / "store.db-wal"
    for _ in range(60):
        store.send(100)
        assert wal.stat().st_size < 8 * MB
    assert file.stat().st_size > 20 * MB
    delete(store.database, store.rows[:-1])
    store.clock.now += 1
    assert not store.database.do_chore(busy=True)
    assert finish_chores(store.database) > 5
    assert file.stat().st_size < MB / 4
    store.database.close()


def test_the_file_shrinks_in_the_end_even_if_commits_never_stop(tmp_path):
    store = Filling(tmp_path)
    store.send(2000)
    delete(store.database, store.rows)
    store.clock.now += 1
    for _ in range(30):
        store.send(1)
        store.database.do_chore(busy=True)
    assert (tmp_path / "store.db").stat().st_size < MB / 2
    store.database.close()


def test_the_wal_is_cut_back_after_a_large_message(sqlite_url, open_store, path):
    database = with_queues(open_store(sqlite_url))
    commit(database, inserts=[row(1, body=bytes(20 * MB))])
    finish_chores(database)
    assert Path(f"{path}-wal").stat().st_size < 8 * MB


def test_a_stream_of_large_bodies_gets_a_longer_wal_and_a_reserve_to_match(
    sqlite_url, open_store, path
):
    database = with_queues(open_store(sqlite_url))
    wal, lock = Path(f"{path}-wal"), Path(f"{path}-lock")
    assert lock.stat().st_size == 8 * MB
    for number in range(500):
        commit(database, inserts=[large := row(number, body=bytes(64 * 1024))])
        delete(database, [large])
    assert 15 * MB < wal.stat().st_size < 17 * MB
    assert lock.stat().st_size == 32 * MB
