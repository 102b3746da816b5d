"""Reads a file of JSON objects, one a line, in whichever Unicode form it was saved."""

import io
import json
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, cast

# A file that was joined from several has a byte-order mark for each. Ctrl-Z ends one from DOS.
_BLANK = " \t\n\ufeff\xa0\x1a"


class Line(NamedTuple):
    number: int
    json: bytes  # in UTF-8


class BadLine(Exception):
    def __init__(self, number: int, cause: str) -> None:
        super().__init__(f"line {number}: {cause}")


class _Announcing(io.BufferedIOBase):
    """Calls a function before each read, which may block."""

    def __init__(self, source: io.BufferedReader, before_read: Callable[[], None]) -> None:
        self._source, self._before_read = source, before_read

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        self._before_read()
        return self._source.read1(size)


def read_lines(source: io.BufferedReader, before_read: Callable[[], None]) -> Iterator[Line]:
    encoding = json.detect_encoding(source.peek(4)[:4])
    data = cast(BinaryIO, _Announcing(source, before_read))
    number = 0
    try:
        # Bad bytes are let through here, so that the line that has them can be named.
        for number, line in enumerate(io.TextIOWrapper(data, encoding, "surrogateescape"), 1):
            if line.strip(_BLANK):
                yield Line(number, _checked(number, line))
    except UnicodeDecodeError:
        raise BadLine(number + 1, f"from about here it is not {encoding.upper()} text") from None


def _checked(number: int, line: str) -> bytes:
    text = line.strip(_BLANK)
    try:
        data = text.encode()
        if isinstance(json.loads(text), dict):
            return data
        cause = "it is not a JSON object"
    except UnicodeEncodeError:
        raise BadLine(number, "it is not UTF-8 text; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        column = line.index(text) + error.colno
        cause = f"it is not JSON: {error.msg.removesuffix(' at')} at column {column}"
    except (ValueError, RecursionError):
        cause = "its JSON is nested too deeply, or has too long a number"
    if text.startswith("[") or text == "{":
        cause += "; each message must be an object on a line of its own, as jq -c writes them"
    raise BadLine(number, cause)
