import pytest
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, inspect

from stompbroker.store import StoreBusy, schema
from tests.store.support import commit, read_all, refusal, row, run_sql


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


def test_a_store_has_one_broker_at_a_time(database, url, open_store):
    assert "in use by another broker" in refusal(url, StoreBusy)
    commit(database, inserts=[row(1)])
    database.close()
    second = open_store(url)
    assert (second.opening.epoch, read_all(second)) == (2, [row(1)])


def test_a_newer_store_is_refused(url, open_store):
    open_store(url).close()
    run_sql(url, f"UPDATE {schema.VERSION_TABLE} SET version_num = '0099'")
    assert "format 0099, newer than this program's" in refusal(url)
    assert run_sql(url, "SELECT epoch FROM store_state") == [(1,)]


def test_another_programs_tables_are_not_taken_over(url):
    run_sql(url, "CREATE TABLE messages (text TEXT)")
    assert "not a stompbroker store" in refusal(url)


@pytest.mark.parametrize(
    "sql", ["DROP TABLE queues", "DELETE FROM store_state", f"DELETE FROM {schema.VERSION_TABLE}"]
)
def test_a_store_with_a_part_missing_is_damaged(url, open_store, sql):
    open_store(url).close()
    run_sql(url, sql)
    assert "is damaged" in refusal(url)
