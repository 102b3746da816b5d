import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from stompbroker.store import Database, StoreBusy, StoreError, copying, schema
from stompbroker.store.sqlite import backend as sqlite
from tests.store.support import commit, read_all, refusal, row, run_sql, with_queues


def refusal_of_file(path):
    before = path.read_bytes()
    message = refusal(f"sqlite:///{path}")
    assert path.read_bytes() == before
    assert str(path) in message
    return message


@pytest.fixture
def filled(path, sqlite_url):
    with closing(with_queues(Database.open(sqlite_url))) as database:
        commit(database, inserts=[row(n, body=bytes(200)) for n in range(500)])
    return path


def test_opening_a_current_sqlite_store_loads_neither_alembic_nor_psycopg(filled, sqlite_url):
    script = (
        "import sys; from stompbroker.store import Database; Database.open(sys.argv[1]).close();"
        "print({'alembic', 'psycopg'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, sqlite_url]) == b"set()\n"


def test_only_the_first_new_store_needs_alembic_and_the_next_is_the_same(tmp_path):
    script = (
        "import sys; from stompbroker.store import Database; Database.open(sys.argv[1]).close();"
        "sys.modules['alembic'] = None; Database.open(sys.argv[2]).close()"
    )
    paths = [tmp_path / "first.db", tmp_path / "next.db"]
    subprocess.check_call([sys.executable, "-c", script, *(f"sqlite:///{path}" for path in paths)])

    def contents(path):
        with closing(sqlite3.connect(path)) as connection:
            header = ("auto_vacuum", "journal_mode", "page_size", "user_version", "application_id")
            found = [connection.execute(f"PRAGMA {name}").fetchone() for name in header]
            return found, sorted(connection.iterdump())

    assert contents(paths[0]) == contents(paths[1])


def test_a_link_to_a_store_is_the_same_store(sqlite_url, path, open_store):
    open_store(sqlite_url)
    path.with_name("link.db").symlink_to(path)
    refusal(f"sqlite:///{path.with_name('link.db')}", StoreBusy)


def test_a_store_whose_lock_file_is_removed_is_lost(sqlite_url, path, open_store, clock):
    first = open_store(sqlite_url)
    path.with_name("store.db-lock").unlink()
    open_store(sqlite_url)
    clock.now += 1
    with pytest.raises(StoreError, match="has been removed"):
        first.do_chore()
    first.close()
    refusal(sqlite_url, StoreBusy)


def test_a_crash_before_the_switch_to_wal_is_rolled_back(filled, tmp_path, open_store):
    with closing(sqlite3.connect(filled, isolation_level=None)) as crashing:
        crashing.executescript("PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1")
        crashing.executescript("BEGIN; UPDATE messages SET nacks = 1")
        shutil.copy(filled, tmp_path / "crashed.db")
        shutil.copy(f"{filled}-journal", tmp_path / "crashed.db-journal")
    rows = read_all(open_store(f"sqlite:///{tmp_path}/crashed.db"))
    assert [one.nacks for one in rows] == [0] * 500


def test_sqlite_syncs_every_commit_and_leaves_one_file(tmp_path):
    path = tmp_path / "a #1 ?%41 é.db"
    with closing(Database.open(f"sqlite:///{path}")) as database:
        names = ("journal_mode", "synchronous", "auto_vacuum")
        settings = [database._backend.execute(f"PRAGMA {name}")[0][0] for name in names]
    assert settings == ["wal", 2, 2]
    assert list(tmp_path.iterdir()) == [path]


def test_a_newer_store_that_crashed_is_left_untouched(filled, tmp_path):
    with closing(sqlite3.connect(filled, isolation_level=None)) as newer:
        newer.execute(f"UPDATE {schema.VERSION_TABLE} SET version_num = '0099'")
        shutil.copy(filled, tmp_path / "crashed.db")
        shutil.copy(f"{filled}-wal", tmp_path / "crashed.db-wal")
    assert "newer" in refusal_of_file(tmp_path / "crashed.db")


def test_another_programs_sqlite_file_is_left_untouched(path, sqlite_url):
    run_sql(sqlite_url, "CREATE TABLE recipes (name TEXT)")
    assert "another program's table 'recipes'" in refusal_of_file(path)


@pytest.mark.parametrize("content", [b"\n", b"[broker]\n", b"some text\n" * 1000])
def test_a_file_that_is_no_database_is_left_untouched(path, content):
    path.write_bytes(content)
    assert "not a stompbroker store" in refusal_of_file(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:100] + bytes(3996) + data[4096:],
        lambda data: data[:-40960] + b"\xff" * 40960,
    ],
    ids=["cut short", "first page", "last pages"],
)
@pytest.mark.parametrize("checked_bytes", [sqlite.CHECKED_BYTES, 0], ids=["small", "large"])
def test_a_damaged_file_is_left_untouched(filled, damage, checked_bytes, monkeypatch):
    monkeypatch.setattr(sqlite, "CHECKED_BYTES", checked_bytes)
    filled.write_bytes(damage(filled.read_bytes()))
    assert "is damaged" in refusal_of_file(filled)


def test_damage_deep_in_a_large_file_is_reported_when_it_is_read(
    filled, sqlite_url, open_store, monkeypatch
):
    monkeypatch.setattr(sqlite, "CHECKED_BYTES", 0)
    data = bytearray(filled.read_bytes())
    page = data.index(b"ID\\c250\n") // 4096 * 4096
    data[page : page + 4096] = bytes(4096)
    filled.write_bytes(data)
    with pytest.raises(StoreError, match="is damaged"):
        read_all(open_store(sqlite_url))


def test_a_path_that_cannot_hold_a_store_is_named(tmp_path):
    assert "No such file or directory" in refusal(f"sqlite:///{tmp_path}/missing/store.db")
    assert "is a folder" in refusal(f"sqlite:///{tmp_path}")
    assert "secret" not in refusal("mysql://user:secret@127.0.0.1/db")


def test_new_files_are_for_their_owner_only(tmp_path, path, sqlite_url, open_store):
    umask = os.umask(0o022)
    try:
        open_store(sqlite_url).close()
        copying.copy_store(sqlite_url, f"sqlite:///{tmp_path}/copy.db", lambda *now: None)
        copying.back_up(sqlite_url, tmp_path / "backup.db")
        (tmp_path / "link.db").symlink_to("linked.db")
        open_store(f"sqlite:///{tmp_path}/link.db").close()
        with_queues(open_store(sqlite_url))
    finally:
        os.umask(umask)
    modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    served = [f"store.db{ending}" for ending in ("", "-wal", "-shm", "-lock")]
    assert modes == dict.fromkeys([*served, "copy.db", "backup.db", "link.db", "linked.db"], 0o600)


def test_a_store_that_exists_keeps_its_mode(filled, sqlite_url, open_store):
    filled.chmod(0o640)
    open_store(sqlite_url)
    assert filled.stat().st_mode & 0o777 == 0o640
