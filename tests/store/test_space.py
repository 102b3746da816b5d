import sys

import pytest

from tests.store.support import (
    commit,
    delete,
    finish_chores,
    on_a_small_disk,
    read_all,
    row,
    run,
    with_queues,
)

MB = 1 << 20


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
    assert space.room > 0.88 * MB  # Each table and index of an empty SQLite store has a page.


def test_the_size_is_known_after_a_restart(database, url, open_store):
    commit(database, inserts=[row(n, body=bytes(MB)) for n in range(3)])
    database.close()
    assert 3 * MB < open_store(url).space.size < 3.2 * MB
