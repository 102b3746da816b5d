"""From a store's URL to a connection."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from stompbroker.store.backend import Backend
from stompbroker.store.errors import StoreError
from stompbroker.store.sqlite.backend import SQLite, WritableSQLite

SQLITE = "sqlite:///"
POSTGRESQL = "postgresql://"

# read: beside a broker. hold: read, and keep brokers out. fill and serve: also make or upgrade it.
Purpose = Literal["read", "hold", "fill", "serve"]


def connect(
    url: str,
    purpose: Purpose,
    max_size: int | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> Backend:
    if url.startswith(SQLITE):
        path = Path(url.removeprefix(SQLITE))
        if purpose in ("read", "hold"):
            return SQLite(path, lock=purpose == "hold")
        return WritableSQLite(path, max_size, filling=purpose == "fill")
    if not url.startswith(POSTGRESQL):
        raise StoreError("a store's URL is sqlite:///FILE or postgresql://USER@HOST/DATABASE")
    try:
        import psycopg  # noqa: F401
    except ImportError as error:
        raise StoreError(
            "a PostgreSQL store needs psycopg: install stompbroker with its 'postgres' extra"
        ) from error
    from stompbroker.store.postgresql.backend import PostgreSQL

    return PostgreSQL(url, purpose, clock)
