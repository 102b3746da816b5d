"""Messages and queues on disk, in SQLite or PostgreSQL. The only package that speaks SQL."""

from stompbroker.store.database import Database
from stompbroker.store.errors import StoreBusy, StoreError, StoreUnreachable
from stompbroker.store.thread import StoreThread

__all__ = ["Database", "StoreBusy", "StoreError", "StoreThread", "StoreUnreachable"]
