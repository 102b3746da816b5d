"""Tables for people, JSON for scripts, and progress for whoever watches."""

import json
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from stompbroker.commands.common import fail, print_lines, write, write_line
from stompbroker.commands.shell.api import Entry
from stompbroker.commands.shell.command import Arguments
from stompbroker.logs import printable

# One very long name must not push the other columns of every row off the screen.
WIDEST_COLUMN = 60
# Quicker work shows no progress.
PROGRESS_AFTER = 0.5


class Column(NamedTuple):
    title: str
    cell: Callable[[Entry], str]
    right: bool = False


def words(title: str, field: str, render: Callable[[Any], str] = str) -> Column:
    return Column(title, lambda entry: "-" if entry[field] is None else render(entry[field]))


def figure(title: str, field: str, render: Callable[[Any], str] = "{:,}".format) -> Column:
    return words(title, field, render)._replace(right=True)


class Table:
    """It takes its rows a page at a time, so that a list of any length needs little memory."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._widths = [0] * len(columns)
        self.started = False

    def lines(self, entries: Iterable[Entry]) -> list[str]:
        rows = [[printable(column.cell(entry)) for column in self._columns] for entry in entries]
        if rows and not self.started:
            self.started = True
            rows.insert(0, [column.title for column in self._columns])
        for place, cells in enumerate(zip(*rows, strict=True)):
            self._widths[place] = min(WIDEST_COLUMN, max(self._widths[place], *map(_width, cells)))
        return [self._line(row) for row in rows]

    def _line(self, row: list[str]) -> str:
        cells = []
        for cell, column, width in zip(row, self._columns, self._widths, strict=True):
            padding = " " * (width - _width(cell))
            cells.append(padding + cell if column.right else cell + padding)
        return "  ".join(cells).rstrip()


def _width(text: str) -> int:
    """On a terminal, East Asian characters take two cells and combining marks none."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def report(arguments: Arguments, answer: object, *lines: str) -> None:
    """JSON is written in ASCII, which no terminal acts on and every encoding holds."""
    if arguments.json:
        write_line(json.dumps(answer).encode())
    else:
        print_lines(lines)


def print_list(
    arguments: Arguments, pages: Iterable[Entry], columns: Sequence[Column], noun: str
) -> None:
    if arguments.json:
        _print_json_list(pages)
        return
    table, more = Table(columns), False
    for page in pages:
        more = page["next"] is not None
        if lines := table.lines(page["items"]):
            print_lines(lines)
    if not table.started:
        print_lines([f"No {noun}."])
    if more:
        fail("there may be more: give --all, or a higher --limit")


def _print_json_list(pages: Iterable[Entry]) -> None:
    opening, started, more = b'{"items": [', False, False
    for page in pages:
        more = page["next"] is not None
        if page["items"]:
            write(b", " if started else opening, json.dumps(page["items"])[1:-1].encode())
            started = True
    write(b"" if started else opening, b'], "more": %b}\n' % json.dumps(more).encode())


@contextmanager
def progress(unit: str = "messages") -> Iterator[Callable[[int, int | None], None]]:
    """Gives a function to call with how much is done, and of how much if that is known."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from tqdm import tqdm

    with tqdm(unit=f" {unit}", leave=False, delay=PROGRESS_AFTER, miniters=0) as bar:

        def advance(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance
