"""A whole result as one value.

`sqlite3` gives up the GIL at every row and every column, and a busy reactor is slow to hand it
back. So SQLite joins a page into `NUMBERS;LAYOUT;BYTES`, and C code takes that apart.
"""

import json
from itertools import repeat
from struct import Struct
from typing import Any

from sqlalchemy import LargeBinary, Select, cast, func, select

from stompbroker.core.storage import Row

_NUMBERS = Row._fields.index("headers")
_SIZE = Row._fields.index("size")


def fold_rows(query: Select[Any]) -> Select[Any]:
    *numbers, headers, body = query.selected_columns
    body = func.coalesce(body, b"")
    parts = (
        func.group_concat(func.printf(",".join(["%d"] * _NUMBERS), *numbers)),
        func.group_concat(func.printf("%ds%ds", func.length(headers), func.length(body)), ""),
        func.group_concat(headers.op("||")(body), ""),
    )
    whole = func.printf("[%s];%s;", parts[0], parts[1]).op("||")(func.coalesce(parts[2], ""))
    return query.with_only_columns(cast(whole, LargeBinary), maintain_column_froms=True)


def unfold_rows(folded: bytes) -> list[Row]:
    layout_at = folded.index(b";") + 1
    bytes_at = folded.index(b";", layout_at) + 1
    numbers = json.loads(folded[: layout_at - 1])
    pieces = Struct(folded[layout_at : bytes_at - 1]).unpack_from(folded, bytes_at)
    bodies, sizes = pieces[1::2], numbers[_SIZE::_NUMBERS]
    if sum(map(len, bodies)) != sum(sizes):
        bodies = tuple(
            body if body or not n else None for body, n in zip(bodies, sizes, strict=True)
        )
    fields = zip(*[iter(numbers)] * _NUMBERS, pieces[::2], bodies, strict=True)
    return list(map(tuple.__new__, repeat(Row), fields))


def fold_numbers(query: Select[Any]) -> Select[Any]:
    return select(func.json_group_array(*query.subquery().c))


def unfold_numbers(folded: str) -> list[int]:
    return sorted(json.loads(folded))
