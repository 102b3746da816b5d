"""The store in a SQLite file."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

from sqlalchemy import (
    Insert,
    LargeBinary,
    Table,
    Text,
    and_,
    bindparam,
    case,
    cast,
    func,
    literal_column,
    select,
)
from sqlalchemy.dialects import sqlite

from stompbroker.core.ports.store import Row
from stompbroker.store.backend import Backend, Change, Expression, Move, Query, Statement, number
from stompbroker.store.errors import NoRoom, NotWritten, StoreError
from stompbroker.store.schema import messages, metadata
from stompbroker.store.space import UNLIMITED, Usage
from stompbroker.store.sqlite import changes, packed_results
from stompbroker.store.sqlite.disk import BUSY_MILLISECONDS, DISK_FULL, Disk, file_size_limit
from stompbroker.store.sqlite.lock import LockFile
from stompbroker.store.upgrade import read_revision, upgrade

OLDEST_VERSION = (3, 33)
# A file up to this size is checked whole at start-up, which takes a few hundredths of a second.
CHECKED_BYTES = 16 << 20
LARGE_BODY = 16 << 10

_LONGEST_PATTERN = 200
_SERVING = ("journal_mode = WAL", "synchronous = FULL")
# A copy must end up whole in one file. On a full disk, SQLite would silently leave part in a WAL.
_FILLING = ("journal_mode = DELETE", "synchronous = EXTRA")
_SETTINGS = (
    "fullfsync = ON",  # Without this, a sync on macOS does not reach the disk.
    "secure_delete = FAST",  # This clears a deleted row wherever that costs no write.
    "temp_store = MEMORY",
    "cache_size = -8192",
)
# After these errors the commit is surely not in the WAL. After any other I/O error it might be.
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE}
# Any other condition on the key would let the planner read the whole list again for each row.
_AMEND = """
    UPDATE messages SET
        crashes = json_extract(value, '$[1]'),
        headers = substr(?, json_extract(value, '$[2]'), json_extract(value, '$[3]'))
    FROM json_each(?) WHERE messages.key = json_extract(value, '$[0]')
"""
_APPEND = """
    UPDATE archive SET headers = CAST(
        headers || substr(?, json_extract(value, '$[1]'), json_extract(value, '$[2]')) AS BLOB
    )
    FROM json_each(?) WHERE position = json_extract(value, '$[0]')
"""

# Without an adapter, `sqlite3` looks for one in two more places for each value, and fails slowly.
sqlite3.register_adapter(bytes, bytes)


class SQLite(Backend):
    """A connection that only reads."""

    shared = False
    engine_url = "sqlite://"
    begin = "BEGIN IMMEDIATE"
    begin_snapshot = "BEGIN"
    dialect = sqlite.dialect()

    def __init__(self, path: Path, lock: bool = False, mode: str = "ro") -> None:
        self.label = str(path)
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise StoreError(f"SQLite 3.33 or later is needed; this is {sqlite3.sqlite_version}")
        if os.path.isdir(path):
            raise StoreError(f"cannot open the store {path}: it is a folder")
        if mode == "ro" and not os.path.exists(path):
            raise StoreError(f"there is no store at {path}")
        self._lock = LockFile(path) if lock else None
        self.connection = None
        try:
            if mode == "rwc" and os.path.exists(path):
                # The check is read-only, since even closing a writer would change a file that we
                # refuse. But only a writer can roll back a journal that a crash has left.
                crashed = os.path.exists(f"{os.path.realpath(path)}-journal")
                with closing(SQLite(path, mode="rw" if crashed else "ro")) as reader:
                    reader.check()
            elif mode == "rwc":
                _create_private(path)
            self._connect(f"{path.absolute().as_uri()}?mode={mode}")
        except BaseException:
            self.close()
            raise

    def _connect(self, uri: str) -> None:
        timeout = BUSY_MILLISECONDS / 1000
        try:
            self.connection = sqlite3.connect(
                uri, uri=True, timeout=timeout, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise StoreError(f"cannot open the store {self.label}: {error}") from error

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            rows: list[Any] = self.connection.execute(sql, values).fetchall()
        except (sqlite3.Error, OverflowError) as error:
            raise self.translate_error(error) from error
        return rows

    def translate_error(self, error: BaseException) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0)
        if code in _NO_ROOM:
            if (limit := file_size_limit()) != UNLIMITED:
                return NoRoom(
                    f"{DISK_FULL}, or it has reached the file size limit of {limit} bytes"
                )
            return NoRoom(DISK_FULL if code == sqlite3.SQLITE_FULL else f"{DISK_FULL} or failing")
        if code == sqlite3.SQLITE_TOOBIG or isinstance(error, OverflowError):
            return NotWritten("a value is too large for the store")
        if code & 0xFF == sqlite3.SQLITE_BUSY:
            return NotWritten(f"another program has locked the store {self.label}")
        if code == sqlite3.SQLITE_NOTADB:
            return StoreError(f"{self.label} is damaged or is not a stompbroker store: {error}")
        if code & 0xFF == sqlite3.SQLITE_CORRUPT:
            return self.damaged(str(error))
        return StoreError(f"the store {self.label} failed: {error}")

    @property
    def in_transaction(self) -> bool:
        return bool(self.connection.in_transaction)

    def table_names(self) -> set[str]:
        return {name for (name,) in self.execute("SELECT tbl_name FROM sqlite_master")}

    def close(self) -> None:
        if self.connection is not None:
            self.connection.close()
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def check(self) -> None:
        """Finds what damage it can without reading a backlog."""
        size = os.path.getsize(self.label)
        if size == 1:  # SQLite would take it for an empty database.
            raise StoreError(f"{self.label} is not a stompbroker store")
        if read_revision(self) is None:
            return
        if size <= CHECKED_BYTES:
            if (verdict := self.execute("PRAGMA quick_check(1)")[0][0]) != "ok":
                raise self.damaged(verdict.splitlines()[-1])
            return
        for name in self.table_names() & set(metadata.tables):
            for end in ("ASC", "DESC"):
                self.execute(f"SELECT 1 FROM (SELECT * FROM {name} ORDER BY 1 {end} LIMIT 1)")

    def pack(self, numbers: Iterable[int]) -> str:
        return str(list(numbers))

    def among(self, wanted: Expression, name: str) -> Expression:
        return wanted.in_(select(func.json_each(bindparam(name)).table_valued("value")))

    def numbered(self, name: str) -> tuple[Expression, Expression]:
        listed = func.json_each(bindparam(name)).table_valued("key", "value")
        return listed.c["key"], listed.c.value

    def records(self, name: str, width: int) -> list[Expression]:
        record = func.json_each(bindparam(name)).table_valued("value").c.value
        return [func.json_extract(record, literal_column(f"'$[{n}]'")) for n in range(width)]

    def has_text(self, whole: Expression, part: Expression) -> Expression:
        # LIKE is several times faster, but stops at a NUL and refuses a long pattern.
        text, wanted = cast(whole, Text), cast(part, Text)
        short = and_(func.length(part) < _LONGEST_PATTERN, func.length(wanted) == func.length(part))
        escaped: Expression = wanted
        for special in "!%_":
            escaped = func.replace(escaped, special, f"!{special}")
        plain = and_(short, func.length(text) == func.length(whole))
        found = func.instr(*(cast(func.lower(each), LargeBinary) for each in (whole, part))) > 0
        return case((plain, text.like(func.printf("%%%s%%", escaped), escape="!")), else_=found)

    def joined_as_hex(self, column: Expression) -> Expression:
        return func.group_concat(func.hex(column), "")

    def position(self, part: Expression, whole: Expression) -> Expression:
        return func.instr(whole, part)

    def keys_in_queue(self) -> Query:
        key = messages.c.key
        in_range = (key > number("after"), key <= number("upto"))
        return select(key).where(messages.c.queue == number("queue"), *in_range).order_by(key)

    def upsert(self, table: Table, changing: Sequence[str] = ()) -> Insert:
        return self.on_conflict(sqlite.insert(table), changing)

    def row_reader(self, query: Query) -> Callable[..., list[Row]]:
        if not self.execute(packed_results.IS_BINARY_SAFE)[0][0]:
            return super().row_reader(query)
        statement = Statement(self, lambda: packed_results.pack_rows(query))
        return lambda **values: packed_results.unpack_rows(statement.value(**values))

    def number_reader(self, query: Query) -> Callable[..., list[Sequence[int]]]:
        statement = Statement(self, lambda: packed_results.pack_numbers(query))
        return lambda **values: packed_results.unpack_numbers(statement.value(**values))

    def read_body(self, key: int, size: int, table: Table = messages) -> bytes:
        try:
            with self.connection.blobopen(table.name, "body", key, readonly=True) as stored:
                body: bytes = stored.read()
        except sqlite3.Error as error:
            raise self.translate_error(error) from error
        return body

    def apply(self, change: Change) -> None:
        changes.apply(self, change)

    def amend(self, records: list[list[int]], headers: bytes) -> None:
        # The last byte is there because any part of an empty blob is NULL in SQLite.
        self.execute(_AMEND, [headers + b"\n", str(records)])

    def archive(self, moves: Sequence[Move]) -> None:
        changes.archive(self, moves)

    def append_to_archived(self, records: list[list[int]], notes: bytes) -> None:
        self.execute(_APPEND, [notes, str(records)])

    def drop_queues(self, ids: list[int]) -> None:
        sql = "DELETE FROM queues WHERE id IN (SELECT value FROM json_each(?))"
        self.execute(sql, [self.pack(ids)])

    def measure(self) -> Usage:
        return Usage(Path(self.label).stat().st_size, [])


class WritableSQLite(SQLite):
    """The one connection that writes and checkpoints. Makes the store if there is none."""

    # The statements that make a new store. Alembic would take seconds over a hundred hosts.
    _template: ClassVar[list[str]] = []

    def __init__(self, path: Path, max_size: int | None = None, filling: bool = False) -> None:
        super().__init__(path, lock=True, mode="rwc")
        assert self._lock is not None
        try:
            if not self.table_names():
                self.execute("PRAGMA auto_vacuum = INCREMENTAL")  # It must precede WAL mode.
            for setting in (*(_FILLING if filling else _SERVING), *_SETTINGS):
                self.execute(f"PRAGMA {setting}")
            upgrade(self)
            for statement in changes.SET_UP:
                self.execute(statement)
            self._disk = Disk(self, self._lock, max_size)
        except BaseException:
            self.close()
            raise

    def create_from_template(self) -> bool:
        if not (statements := self._template):
            return False
        with self.transaction():
            for statement in statements:
                self.execute(statement)
        return True

    def keep_as_template(self) -> None:
        _begin, *statements, _commit = self.connection.iterdump()
        WritableSQLite._template = statements

    def apply(self, change: Change) -> None:
        self._disk.follow_file_limit()
        if change.inserts and change.inserts[-1].size >= LARGE_BODY:
            self._disk.note_large_body()
        super().apply(change)

    def apply_with_ids(self, change: Change, ids: Mapping[bytes, tuple[int, int]]) -> bool:
        self._disk.follow_file_limit()
        return changes.apply_with_ids(self, change, ids)

    def measure(self) -> Usage:
        return self._disk.measure()

    def make_room(self, use_reserve: bool) -> None:
        self._disk.make_room(use_reserve)

    def scrub(self) -> None:
        self._disk.scrub()

    def release_space(self) -> None:
        self._disk.release()

    def do_chore(self, busy: bool) -> bool:
        return self._disk.shrink(busy)


def _create_private(path: Path) -> None:
    """Only its owner may read it. SQLite gives the same mode to the files that it adds."""
    try:
        path.touch(0o600)
    except OSError as error:
        raise StoreError(f"cannot open the store {path}: {error.strerror}") from error
