"""What differs between the databases, and how statements reach the driver.

Statements are SQLAlchemy Core constructs, compiled once and then run straight on the driver's
connection, because SQLAlchemy's work for each execution would slow every commit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import zip_longest
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Dialect,
    Insert,
    LargeBinary,
    Select,
    StaticPool,
    Table,
    and_,
    bindparam,
    create_engine,
    func,
    select,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql import ClauseElement
from sqlalchemy.sql.compiler import SQLCompiler

from stompbroker.core.ports.store import Row
from stompbroker.store import chunks
from stompbroker.store.errors import StoreError
from stompbroker.store.schema import header_entries, messages
from stompbroker.store.space import Usage

Expression = ColumnElement[Any]
Query = Select[*tuple[Any, ...]]
# A row's key in `messages`, and then its position, destination, state, settled, steady, arrival,
# correlation (or 0) and headers in the archive.
Move = tuple[int, int, int, int, int, int, int, int, bytes]


def number(name: str) -> Expression:
    """A named parameter that takes an integer."""
    return bindparam(name, type_=BigInteger)


def blob(name: str) -> Expression:
    """A named parameter that takes bytes."""
    return bindparam(name, type_=LargeBinary)


class Change(NamedTuple):
    """The changes that make up most commits. They are applied in the order of the fields."""

    inserts: Sequence[Row] = ()
    # Each source is a stored message, or the row of a shared body, which may be an earlier insert.
    body_sources: Mapping[int, int] = MappingProxyType({})
    deletes: Collection[int] = ()
    counts: Sequence[list[int]] = ()  # Each is [queue, added to depth, added to delayed].

    @property
    def is_short(self) -> bool:
        """Whether its deletes and counts fit one statement."""
        return len(self.deletes) <= chunks.MOST_ITEMS and len(self.counts) <= chunks.MOST_ITEMS

    def after_inserts(self) -> Iterator["Change"]:
        """Its deletes and counts, as short changes."""
        parts = zip_longest(chunks.batched(self.deletes), chunks.batched(self.counts))
        for deletes, counts in parts:
            yield Change(deletes=deletes or (), counts=counts or ())


class _Compiled(NamedTuple):
    sql: str
    names: Sequence[str]
    constants: dict[str, object]


def _compile(construct: ClauseElement, dialect: Dialect) -> _Compiled:
    compiled = construct.compile(dialect=dialect)
    assert isinstance(compiled, SQLCompiler)
    constants = {
        name: bound.value for bound, name in compiled.bind_names.items() if not bound.required
    }
    return _Compiled(str(compiled), compiled.positiontup or (), constants)


@cache
def _compile_distinct(column: Expression, dialect: Dialect) -> _Compiled:
    least = select(column).order_by(column).limit(1)
    found = select(least.where(column >= 0).scalar_subquery().label("id")).cte(recursive=True)
    following = least.where(column > found.c.id).correlate(found).scalar_subquery()
    found = found.union_all(select(following).where(found.c.id.is_not(None)))
    return _compile(select(found), dialect)


class Statement:
    """It takes its parameters by name.

    It is compiled when it is first run, since most of a host's statements never are.
    """

    def __init__(self, backend: "Backend", build: Callable[[], ClauseElement]) -> None:
        self._backend = backend
        self._build = build

    @cached_property
    def _compiled(self) -> _Compiled:
        return _compile(self._build(), self._backend.dialect)

    def run(self, **values: object) -> list[Any]:
        sql, names, constants = self._compiled
        values = constants | values
        return self._backend.execute(sql, [values[name] for name in names])

    def value(self, **values: object) -> Any:
        rows = self.run(**values)
        return rows[0][0] if rows else None


class Backend(ABC):
    """One connection. Every failure is a StoreError; only after NotWritten may work go on."""

    shared: ClassVar[bool]
    engine_url: ClassVar[str]
    begin: ClassVar[str]
    begin_snapshot: ClassVar[str]
    dialect: ClassVar[Dialect]
    label: str
    connection: Any
    lent = False  # to the broker's thread, so that a statement need not wait for the GIL

    # The connection

    @abstractmethod
    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]: ...

    @abstractmethod
    def translate_error(self, error: BaseException) -> StoreError:
        """What the driver's error means for the store."""

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def table_names(self) -> set[str]: ...

    @abstractmethod
    def close(self) -> None: ...

    def holds_lock(self) -> bool:
        return True

    def begin_upgrade(self) -> None:  # noqa: B027
        """Runs first in the transaction that upgrades an existing store, and may refuse it."""

    def create_from_template(self) -> bool:
        """Gives an empty database the newest format, if there is a quicker way than Alembic."""
        return False

    def keep_as_template(self) -> None:  # noqa: B027
        """Runs when Alembic has just made this store."""

    def prepare(self, construct: ClauseElement) -> Statement:
        return Statement(self, lambda: construct)

    def damaged(self, detail: str) -> StoreError:
        return StoreError(f"the store {self.label} is damaged ({detail}); restore a backup")

    @contextmanager
    def transaction(self, snapshot: bool = False) -> Iterator[None]:
        """Joins the transaction that is open, if there is one."""
        if self.in_transaction:
            yield
            return
        self.execute(self.begin_snapshot if snapshot else self.begin)
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            if self.in_transaction:
                self.execute("ROLLBACK")
            raise

    @contextmanager
    def sqlalchemy_transaction(self) -> Iterator[Connection]:
        """The same connection as SQLAlchemy's own, for Alembic."""
        engine = create_engine(
            self.engine_url, creator=lambda: self.connection, poolclass=StaticPool
        )
        try:
            with engine.begin() as connection:
                connection.exec_driver_sql(self.begin)
                yield connection
        except DBAPIError as error:
            raise self.translate_error(error.orig or error) from error

    # Pieces of statements

    @abstractmethod
    def pack(self, numbers: Iterable[int]) -> str:
        """Encodes a list as one parameter, so that one statement serves lists of any length."""

    @abstractmethod
    def among(self, wanted: Expression, name: str) -> Expression:
        """True if `wanted` is in the parameter `name`, which `pack` makes."""

    def among_results(self, wanted: Expression, query: Query) -> Expression:
        """True if the query gives `wanted`. Each of its results is looked up by an index."""
        return wanted.in_(query)

    @abstractmethod
    def numbered(self, name: str) -> tuple[Expression, Expression]:
        """The parameter `name`, which `pack` makes, as two columns: places from 0, and values."""

    @abstractmethod
    def records(self, name: str, width: int) -> list[Expression]:
        """The columns of the parameter `name`: a JSON list of lists of `width` numbers."""

    def leads(self, column: Expression, value: Expression) -> Expression:
        """True if they are equal, for a query that is ordered by an index that `column` leads."""
        return column == value

    @abstractmethod
    def has_text(self, whole: Expression, part: Expression) -> Expression:
        """True if some bytes occur in others, in either case of ASCII, and rarely otherwise."""

    @abstractmethod
    def joined_as_hex(self, column: Expression) -> Expression:
        """An aggregate: all of its bytes, as one text."""

    @abstractmethod
    def position(self, part: Expression, whole: Expression) -> Expression:
        """Where some bytes begin in others, from 1, or 0."""

    @abstractmethod
    def keys_in_queue(self) -> Query:
        """The keys of `queue` with `after < key <= upto`, in order, by the queue's index."""

    def listed_in_queue(self) -> Expression:
        """True for the rows of `queue` among `keys`, found by key and not by the queue's index."""
        of_queue = func.coalesce(messages.c.queue, 0) == number("queue")
        return and_(self.among(messages.c.key, "keys"), of_queue)

    def first_entries(self, keys: Query, values: Sequence[Expression]) -> Query:
        """The first `limit` of these keys that have one of the values in the segments `starts`."""
        segment, value = header_entries.c.segment, header_entries.c.value
        wanted = value.in_(values) if len(values) > 1 else value == values[0]
        found = keys.where(self.among(segment, "starts"), wanted)
        return found.order_by(segment, header_entries.c.key).limit(number("limit"))

    @abstractmethod
    def upsert(self, table: Table, changing: Sequence[str] = ()) -> Insert:
        """An insert that updates only the columns `changing` if the row already exists."""

    @staticmethod
    def on_conflict(insert: Any, changing: Sequence[str]) -> Insert:
        """Builds an upsert. The two dialects' inserts have the same methods but no common class."""
        changes = {name: insert.excluded[name] for name in changing}
        upsert: Insert = (
            insert.on_conflict_do_update(index_elements=insert.table.primary_key, set_=changes)
            if changes
            else insert.on_conflict_do_nothing()
        )
        return upsert.inline()

    # Reading and writing

    def row_reader(self, query: Query) -> Callable[..., list[Row]]:
        """Prepares a query for the columns of a Row. The rows come sorted by key."""
        statement = self.prepare(query)
        return lambda **values: sorted(map(Row._make, statement.run(**values)))

    def number_reader(self, query: Query) -> Callable[..., list[Sequence[int]]]:
        """Prepares a query for columns of numbers. The rows come sorted."""
        statement = self.prepare(query)
        return lambda **values: sorted(statement.run(**values))

    def distinct(self, column: Expression) -> set[int]:
        """The distinct values of an index's first column, at one index look-up for each."""
        sql, names, constants = _compile_distinct(column, self.dialect)
        return {value for (value,) in self.execute(sql, [constants[n] for n in names])} - {None}

    @abstractmethod
    def read_body(self, key: int, size: int, table: Table = messages) -> bytes:
        """Reads one large body. The row must exist."""

    @abstractmethod
    def apply(self, change: Change) -> None:
        """Applies the change atomically, in one statement unless it is large."""

    def apply_with_ids(self, change: Change, ids: Mapping[bytes, tuple[int, int]]) -> bool:
        """Also adds dedup ids, if one statement can do it all. If not, False with nothing done."""
        return False

    @abstractmethod
    def amend(self, records: list[list[int]], headers: bytes) -> None:
        """Each record is [key, crashes, start, length], in key order.

        The last two say which part of `headers` is the row's, counting from 1.
        """

    @abstractmethod
    def archive(self, moves: Sequence[Move]) -> None:
        """Copies rows of `messages` to the archive, with new headers."""

    @abstractmethod
    def append_to_archived(self, records: list[list[int]], notes: bytes) -> None:
        """Adds to their headers. Each record is [position, start, length], in order."""

    @abstractmethod
    def drop_queues(self, ids: list[int]) -> None:
        """Deletes their records. Their messages are then garbage."""

    # Space

    @abstractmethod
    def measure(self) -> Usage: ...

    def make_room(self, use_reserve: bool) -> None:  # noqa: B027
        """Frees what disk space it can, after a write has failed for lack of it."""

    def scrub(self) -> None:  # noqa: B027
        """Has later chores remove what deleted rows have left in the files, if that is possible."""

    def release_space(self) -> None:  # noqa: B027
        """Makes the space of rows that were removed from the archive usable for any write."""

    def do_chore(self, busy: bool) -> bool:
        """Does one slice of the database's own upkeep. True if more remains."""
        return False
