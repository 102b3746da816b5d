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

# "read" takes no lock, so it works beside a broker. "hold" reads and keeps brokers out. "fill", for
# the target of a copy, and "serve" take the lock, and make or upgrade the store. "watch" is a
# node's connection to the roster, which ends like a broker's if the node freezes.
Purpose = Literal["read", "hold", "fill", "serve", "watch"]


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
