"""The store in a SQLite file."""

import fcntl
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import Select, bindparam, func, insert, select, update
from sqlalchemy.dialects import sqlite

from stompbroker.core.storage import Row
from stompbroker.store import folding
from stompbroker.store.backend import Backend, Expression
from stompbroker.store.errors import NoRoom, StoreBusy, StoreError
from stompbroker.store.schema import messages, queues
from stompbroker.store.space import Usage


class SQLite(Backend):
    shared = False
    engine_url = "sqlite://"
    begin = "BEGIN IMMEDIATE"
    dialect = sqlite.dialect()

    def __init__(self, path: Path) -> None:
        self.label = str(path)
        try:
            self._lock = os.open(f"{path.resolve()}-lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StoreError(f"cannot open the store {path}: {error.strerror}") from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise StoreBusy(f"the store {path} is in use by another broker") from None
        self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        for pragma in (
            "auto_vacuum = INCREMENTAL",
            "journal_mode = WAL",
            "synchronous = FULL",
            "secure_delete = OFF",
        ):
            self.execute(f"PRAGMA {pragma}")
        self._insert = self.prepare(insert(messages)).sql
        change = func.json_each(bindparam("changes")).table_valued("value")
        self._add = self.prepare(
            update(queues)
            .where(queues.c.id == func.json_extract(change.c.value, "$[0]"))
            .values(
                depth=queues.c.depth + func.json_extract(change.c.value, "$[1]"),
                delayed=queues.c.delayed + func.json_extract(change.c.value, "$[2]"),
            )
        )

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            rows: list[Any] = self.connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self.explain(error) from error
        return rows

    def explain(self, error: BaseException) -> StoreError:
        if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
            return NoRoom("the store's disk is full")
        return StoreError(f"the store {self.label} failed: {error}")

    @property
    def in_transaction(self) -> bool:
        return bool(self.connection.in_transaction)

    def table_names(self) -> set[str]:
        return {name for (name,) in self.execute("SELECT tbl_name FROM sqlite_master")}

    def close(self) -> None:
        self.connection.close()
        os.close(self._lock)

    def among(self, number: Expression, name: str) -> Expression:
        return number.in_(select(func.json_each(bindparam(name)).table_valued("value")))

    def pack(self, numbers: Iterable[int]) -> str:
        return str(list(numbers))

    def position(self, part: Expression, whole: Expression) -> Expression:
        return func.instr(whole, part)

    def in_queue(self, after: Expression, upto: Expression) -> Select[Any]:
        key = messages.c.key
        in_range = (messages.c.queue == bindparam("queue"), key > after, key <= upto)
        return select(key).where(*in_range).order_by(key)

    def row_reader(self, query: Select[Any]) -> Callable[..., list[Row]]:
        statement = self.prepare(folding.fold_rows(query))
        return lambda **values: folding.unfold_rows(statement.value(**values))

    def number_reader(self, query: Select[Any]) -> Callable[..., list[int]]:
        statement = self.prepare(folding.fold_numbers(query))
        return lambda **values: folding.unfold_numbers(statement.value(**values))

    def insert(self, rows: Sequence[Row]) -> None:
        while rows:
            count = min(1 << len(rows).bit_length() - 1, 512)
            sql = self._insert + ", (?,?,?,?,?,?,?,?,?,?,?)" * (count - 1)
            self.execute(sql, list(chain.from_iterable(rows[:count])))
            rows = rows[count:]

    def add_to_counts(self, changes: dict[int, list[int]]) -> None:
        self._add.run(changes=json.dumps([[queue, *change] for queue, change in changes.items()]))

    def measure(self) -> Usage:
        pages = (
            self.execute("PRAGMA page_count")[0][0] - self.execute("PRAGMA freelist_count")[0][0]
        )
        return Usage(pages * 4096, [])
