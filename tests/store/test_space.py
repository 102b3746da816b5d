import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.store.cramped import Filling
from tests.store.support import commit, delete, finish_chores, read_all, row, with_queues

MB = 1 << 20
ON_A_SMALL_DISK = 'mount -t tmpfs -o size=16m small "$0" && exec "$@"'


def run(*command):
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120)


def on_a_small_disk(folder):
    wrapper = ("unshare", "--map-root-user", "--mount", "sh", "-c", ON_A_SMALL_DISK, folder)
    if not shutil.which("unshare") or run(*wrapper, "true").returncode:
        pytest.skip("this user may not mount a private file system")
    return wrapper


def check_scenario(name, folder, *wrapper):
    result = run(*wrapper, sys.executable, "-m", "tests.store.cramped", name, folder)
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


@pytest.mark.parametrize("command", ['backup "$1" --config "$2"', 'copy-store "$3" "$1"'])
def test_a_copy_that_fills_most_of_its_disk_is_whole_in_one_file(
    command, database, url, tmp_path, open_store
):
    rows = [row(n, body=bytes(100_000)) for n in range(100)]
    commit(database, inserts=rows)
    database.close()
    small, config, kept = (tmp_path / name for name in ("small", "broker.ini", "kept.db"))
    small.mkdir()
    config.write_text(f"[store]\nurl = {url}\n")
    script = f'"$0" -m stompbroker {command} && cp "$1" "$4"'
    arguments = (sys.executable, small / "copy.db", config, url, kept)
    result = run(*on_a_small_disk(small), "sh", "-c", script, *arguments)
    assert result.returncode == 0, result.stderr
    assert read_all(open_store(f"sqlite:///{kept}")) == rows


def test_the_size_is_known_as_soon_as_a_store_is_taken_over(database, url, open_store):
    commit(database, inserts=[row(1, body=bytes(MB))])
    database.close()
    assert MB < open_store(url).space.size < 1.2 * MB


def test_max_size_leaves_no_room_until_messages_are_consumed(url, open_store, clock):
    database = with_queues(open_store(url, max_size=MB))
    space, rows = database.space, []
    assert (space.capacity, space.room) == (MB, MB - space.size)
    while space.room > 1000:
        rows.append(row(len(rows), body=bytes(900)))
        commit(database, inserts=rows[-1:])
    assert len(rows) > 800
    assert 0.95 * MB < space.size < 1.05 * MB
    assert "max_size of 1048576 bytes" in space.shortage

    delete(database, rows[:400])
    assert space.room > 0.3 * MB
    commit(database, dropped_queues=[rows[0].queue])
    finish_chores(database)
    assert space.room > 0.9 * MB


def test_the_size_is_known_after_a_restart(database, url, open_store):
    commit(database, inserts=[row(n, body=bytes(MB)) for n in range(3)])
    database.close()
    assert 3 * MB < open_store(url).space.size < 3.2 * MB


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
