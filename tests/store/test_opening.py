import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, inspect

from stompbroker.store import Database, StoreBusy, StoreError, schema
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


def describe(url):
    """In the database's own words: the order of columns, the keys and the indexes' conditions."""
    if url.startswith("sqlite"):
        queries = [
            "SELECT tbl_name, sql FROM sqlite_master WHERE type = 'index' ORDER BY name",
            "SELECT t.name, t.sql LIKE '%WITHOUT ROWID%', c.*"
            " FROM sqlite_master AS t, pragma_table_info(t.name) AS c ORDER BY t.name, c.cid",
        ]
    else:
        queries = [
            "SELECT tablename, indexdef FROM pg_indexes ORDER BY indexname",
            "SELECT table_name, column_name, data_type, is_nullable, column_default"
            " FROM information_schema.columns ORDER BY table_name, ordinal_position",
        ]
    return [row for sql in queries for row in run_sql(url, sql) if row[0] in schema.metadata.tables]


def test_the_migrated_schema_is_the_declared_one(url, open_store):
    open_store(url).close()
    migrated = describe(url)
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    schema.metadata.drop_all(engine)
    assert inspect(engine).get_table_names() == [schema.VERSION_TABLE]
    schema.metadata.create_all(engine)
    engine.dispose()
    assert migrated == describe(url) != []


def test_the_declared_revision_is_the_last_migration():
    config = Config()
    config.set_main_option("script_location", "stompbroker.migrations:")
    assert ScriptDirectory.from_config(config).get_heads() == [schema.REVISION]


def test_opening_a_current_sqlite_store_loads_neither_alembic_nor_psycopg(filled, sqlite_url):
    script = (
        "import sys; from stompbroker.store import Database; Database.open(sys.argv[1]).close();"
        "print({'alembic', 'psycopg'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, sqlite_url]) == b"set()\n"


def test_a_store_has_one_broker_at_a_time(database, url, open_store):
    assert "in use by another broker" in refusal(url, StoreBusy)
    commit(database, inserts=[row(1)])
    database.close()
    second = open_store(url)
    assert (second.opening.epoch, read_all(second)) == (2, [row(1)])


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


def test_a_newer_store_is_refused(url, open_store):
    open_store(url).close()
    run_sql(url, f"UPDATE {schema.VERSION_TABLE} SET version_num = '0099'")
    assert "format 0099, newer than this program's" in refusal(url)
    assert run_sql(url, "SELECT epoch FROM store_state") == [(1,)]


def test_a_newer_store_that_crashed_is_left_untouched(filled, tmp_path):
    with closing(sqlite3.connect(filled, isolation_level=None)) as newer:
        newer.execute(f"UPDATE {schema.VERSION_TABLE} SET version_num = '0099'")
        shutil.copy(filled, tmp_path / "crashed.db")
        shutil.copy(f"{filled}-wal", tmp_path / "crashed.db-wal")
    assert "newer" in refusal_of_file(tmp_path / "crashed.db")


def test_another_programs_tables_are_not_taken_over(url):
    run_sql(url, "CREATE TABLE messages (text TEXT)")
    assert "not a stompbroker store" in refusal(url)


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


@pytest.mark.parametrize(
    "sql", ["DROP TABLE queues", "DELETE FROM store_state", f"DELETE FROM {schema.VERSION_TABLE}"]
)
def test_a_store_with_a_part_missing_is_damaged(url, open_store, sql):
    open_store(url).close()
    run_sql(url, sql)
    assert "is damaged" in refusal(url)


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
