"""Packs a query's whole result into one value.

`sqlite3` gives up the GIL at every row and every column, and a busy reactor is slow to hand it
back. So SQLite joins a page into `NUMBERS;LAYOUT;BYTES`, and `json` and `struct` unpack it.
"""

import json
from collections.abc import Sequence
from itertools import repeat
from struct import Struct

from sqlalchemy import LargeBinary, cast, func, select

from stompbroker.core.ports.store import Row
from stompbroker.store.backend import Query

# Older versions of SQLite end the result of group_concat at the first NUL.
IS_BINARY_SAFE = "SELECT CAST(group_concat(x'00ff00', '') AS BLOB) = x'00ff00'"

_NUMBERS = Row._fields.index("headers")
_SIZE = Row._fields.index("size")


def pack_rows(query: Query) -> Query:
    *fields, headers, wanted_body = query.subquery().c
    body = func.coalesce(wanted_body, b"")
    numbers = func.group_concat(func.printf(",".join(["%d"] * _NUMBERS), *fields))
    layout = func.group_concat(func.printf("%ds%ds", func.length(headers), func.length(body)), "")
    pieces = func.coalesce(func.group_concat(headers.op("||")(body), ""), "")
    return select(cast(func.printf("[%s];%s;", numbers, layout).op("||")(pieces), LargeBinary))


def unpack_rows(packed: bytes) -> list[Row]:
    layout_at = packed.index(b";") + 1
    pieces_at = packed.index(b";", layout_at) + 1
    numbers = json.loads(packed[: layout_at - 1])
    pieces = Struct(packed[layout_at : pieces_at - 1]).unpack_from(packed, pieces_at)
    bodies, sizes = pieces[1::2], numbers[_SIZE::_NUMBERS]
    if sum(map(len, bodies)) != sum(sizes):
        sized = zip(bodies, sizes, strict=True)
        bodies = tuple(None if size and not body else body for body, size in sized)
    fields = zip(*[iter(numbers)] * _NUMBERS, pieces[::2], bodies, strict=True)
    return sorted(map(tuple.__new__, repeat(Row), fields))


def pack_numbers(query: Query) -> Query:
    columns = query.subquery().c
    row = func.printf(f"[{','.join(['%d'] * len(columns))}]", *columns)
    return select(func.printf("[%s]", func.group_concat(row)))


def unpack_numbers(packed: str) -> list[Sequence[int]]:
    return sorted(json.loads(packed))
