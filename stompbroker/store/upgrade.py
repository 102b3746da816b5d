"""Recognising a store, and bringing its schema up to date."""

import threading

from sqlalchemy import column, select, table

from stompbroker.store import schema
from stompbroker.store.backend import Backend
from stompbroker.store.errors import StoreError

# Alembic keeps its context in a module, so the hosts of one process take turns.
_ALEMBIC = threading.Lock()
_READ_REVISION = select(table(schema.VERSION_TABLE, column("version_num")))


def read_revision(backend: Backend) -> str | None:
    """Gives the format, or None for an empty database. Refuses what this program cannot use."""
    tables = backend.table_names()
    if schema.VERSION_TABLE not in tables:
        # A PostgreSQL database may serve other programs too; a SQLite file is ours alone.
        foreign = tables & set(schema.metadata.tables) if backend.shared else tables
        if foreign:
            raise StoreError(
                f"{backend.label} is not a stompbroker store:"
                f" it has another program's table {min(foreign)!r}"
            )
        return None
    revision = str(backend.prepare(_READ_REVISION).value() or "")
    if not revision.isdigit():
        raise backend.damaged("its format number is missing")
    if revision > schema.REVISION:
        raise StoreError(
            f"the store {backend.label} has format {revision}, newer than this program's"
            f" {schema.REVISION}; upgrade stompbroker"
        )
    needed = set(schema.metadata.tables) if revision == schema.REVISION else schema.FIRST_TABLES
    if missing := needed - tables:
        raise backend.damaged(f"the table {min(missing)} is missing")
    return revision


def upgrade(backend: Backend) -> None:
    """All revisions are one transaction, so a crash leaves the old schema whole."""
    if (revision := read_revision(backend)) == schema.REVISION:
        return
    if revision is None and backend.create_from_template():
        return
    # Alembic is imported only here, since it would slow every start and stay in memory.
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", "stompbroker.migrations:")
    with backend.sqlalchemy_transaction() as connection:
        if revision is not None:
            backend.begin_upgrade()
        config.attributes.update(connection=connection, version_table=schema.VERSION_TABLE)
        with _ALEMBIC:
            command.upgrade(config, "head")
    if revision is None:
        backend.keep_as_template()
