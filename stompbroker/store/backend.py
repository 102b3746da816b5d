"""What differs between the databases, and how statements reach the driver.

Statements are SQLAlchemy Core constructs, compiled once and then run straight on the driver's
connection, because a commit has no time for more.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from sqlalchemy import ColumnElement, Connection, Dialect, Select, StaticPool, create_engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql import ClauseElement
from sqlalchemy.sql.compiler import SQLCompiler

from stompbroker.core.storage import Row
from stompbroker.store.errors import StoreError
from stompbroker.store.space import Usage

Expression = ColumnElement[Any]


class Statement:
    """Takes its values by name."""

    def __init__(self, backend: "Backend", construct: ClauseElement) -> None:
        compiled = construct.compile(dialect=backend.dialect)
        assert isinstance(compiled, SQLCompiler)
        self.sql = str(compiled)
        self._backend = backend
        self._names = compiled.positiontup or ()
        self._constants = {
            name: bound.value for bound, name in compiled.bind_names.items() if not bound.required
        }

    def rows(self, **values: object) -> list[Any]:
        values = self._constants | values
        return self._backend.execute(self.sql, [values[name] for name in self._names])

    run = rows

    def value(self, **values: object) -> Any:
        rows = self.rows(**values)
        return rows[0][0] if rows else None


class Backend(ABC):
    """One connection. Every failure is a StoreError; only after NoRoom may work go on."""

    shared: ClassVar[bool]
    engine_url: ClassVar[str]
    begin: ClassVar[str]
    label: str
    dialect: Dialect
    connection: Any

    @abstractmethod
    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]: ...

    @abstractmethod
    def explain(self, error: BaseException) -> StoreError:
        """What the driver's error means for the store."""

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def table_names(self) -> set[str]: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def among(self, number: Expression, name: str) -> Expression:
        """True if `number` is in the parameter `name`, which `pack` makes."""

    @abstractmethod
    def pack(self, numbers: Iterable[int]) -> str:
        """Any count of numbers as one value, so that one statement serves all counts."""

    @abstractmethod
    def position(self, part: Expression, whole: Expression) -> Expression:
        """Where some bytes begin in others, from 1, or 0."""

    @abstractmethod
    def in_queue(self, after: Expression, upto: Expression) -> Select[Any]:
        """The keys in this range of the parameter `queue`, in order, by the queue's index."""

    @abstractmethod
    def row_reader(self, query: Select[Any]) -> Callable[..., list[Row]]:
        """Prepares a query for the columns of a Row. The rows come in no particular order."""

    @abstractmethod
    def number_reader(self, query: Select[Any]) -> Callable[..., list[int]]:
        """Prepares a query for one column of numbers, which come in ascending order."""

    @abstractmethod
    def insert(self, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def add_to_counts(self, changes: dict[int, list[int]]) -> None:
        """By queue: what to add to its depth and to its count of delayed rows."""

    @abstractmethod
    def measure(self) -> Usage: ...

    def holds_lock(self) -> bool:
        return True

    def make_room(self) -> bool:
        """After NoRoom: true if the write may now fit."""
        return False

    def shrink(self, busy: bool) -> bool:
        """Gives a slice of unused space back to the disk. True if there was some to give."""
        return False

    def prepare(self, construct: ClauseElement) -> Statement:
        return Statement(self, construct)

    def damaged(self, detail: str) -> StoreError:
        return StoreError(f"the store {self.label} is damaged ({detail}); restore a backup")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute(self.begin)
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
            raise self.explain(error.orig or error) from error
