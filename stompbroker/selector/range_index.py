"""Indexes that find the entries whose numeric range or prefix covers a header's value."""

from bisect import bisect_left, bisect_right
from collections import Counter
from decimal import Decimal
from itertools import count
from struct import Struct
from typing import Generic, TypeVar

from stompbroker.selector.numeric import NOT_A_NUMBER, read_number
from stompbroker.selector.ranges import Prefix, Range

Entry = TypeVar("Entry")

_pack_double, _unpack_integer = Struct("d").pack, Struct("Q").unpack
_SIGN_BIT = 1 << 63


def _position(number: Decimal) -> int:
    """A 64-bit integer that never falls as `number` rises. Close numbers may share one."""
    bits: int = _unpack_integer(_pack_double(float(number)))[0]
    return bits + _SIGN_BIT if bits < _SIGN_BIT else 2 * _SIGN_BIT - bits


def _cells(low: Decimal, high: Decimal) -> tuple[int, range]:
    """The level of the grid for an interval, and the cells that it touches there.

    The cells are as large as they can be without holding the whole interval, so it touches two or
    three. Only an interval whose ends share a position lies in a single cell.
    """
    first, last = _position(low), _position(high)
    level = max(0, (last - first).bit_length() - 1)
    return level, range(first >> level, (last >> level) + 1)


class _SortedEnds(Generic[Entry]):
    """Entries in the order of one end of their intervals, and then of their serial numbers."""

    __slots__ = ("ends", "entries", "serials")

    def __init__(self) -> None:
        self.ends: list[Decimal] = []
        self.serials: list[int] = []
        self.entries: list[Entry] = []

    def add(self, end: Decimal, serial: int, entry: Entry) -> None:
        index = bisect_right(self.ends, end)
        self.ends.insert(index, end)
        self.serials.insert(index, serial)
        self.entries.insert(index, entry)

    def remove(self, end: Decimal, serial: int) -> None:
        first, last = bisect_left(self.ends, end), bisect_right(self.ends, end)
        index = bisect_left(self.serials, serial, first, last)
        del self.ends[index], self.serials[index], self.entries[index]


class _Cell(Generic[Entry]):
    """The intervals that touch one cell."""

    __slots__ = ("highs", "lows")

    def __init__(self) -> None:
        self.lows: _SortedEnds[Entry] = _SortedEnds()  # These start here and end in a later cell.
        self.highs: _SortedEnds[Entry] = _SortedEnds()  # These started in an earlier cell.


class RangeIndex(Generic[Entry]):
    """A hierarchical grid of intervals, beside a hash table for single numbers.

    At level L the grid divides the 64-bit positions into cells of 2**L, and only the cells that
    hold an interval exist. Nothing is ever rebalanced, and a search reads one cell of each level.
    """

    def __init__(self) -> None:
        self._points: dict[Decimal, dict[Entry, None]] = {}
        self._levels: dict[int, dict[int, _Cell[Entry]]] = {}
        # An interval whose ends share a position is kept here, in both lists of one cell.
        self._narrow: dict[int, _Cell[Entry]] = {}
        self._serials: dict[Entry, int] = {}
        self._counter = count()

    def __len__(self) -> int:
        return len(self._serials)

    def add(self, entry: Entry, key: Range) -> None:
        serial = self._serials[entry] = next(self._counter)
        for low, high in key.intervals:
            if low == high:
                self._points.setdefault(low, {})[entry] = None
                continue
            level, numbers = _cells(low, high)
            if len(numbers) == 1:
                self._narrow.setdefault(numbers[0], _Cell()).lows.add(low, serial, entry)
                self._narrow[numbers[0]].highs.add(high, serial, entry)
                continue
            grid = self._levels.setdefault(level, {})
            first, *later = (grid.get(n) or grid.setdefault(n, _Cell()) for n in numbers)
            first.lows.add(low, serial, entry)
            for cell in later:
                cell.highs.add(high, serial, entry)

    def remove(self, entry: Entry, key: Range) -> None:
        serial = self._serials.pop(entry)
        for low, high in key.intervals:
            if low == high:
                del self._points[low][entry]
                if not self._points[low]:
                    del self._points[low]
                continue
            level, numbers = _cells(low, high)
            grid = self._narrow if len(numbers) == 1 else self._levels[level]
            grid[numbers[0]].lows.remove(low, serial)
            for number in numbers[1:] or numbers:
                grid[number].highs.remove(high, serial)
            for number in numbers:
                if not grid[number].lows.ends and not grid[number].highs.ends:
                    del grid[number]
            if not grid and grid is not self._narrow:
                del self._levels[level]

    def find(self, value: str) -> list[Entry]:
        number = read_number(value)
        if number is NOT_A_NUMBER:
            return []
        found = list(self._points.get(number, ())) if self._points else []
        if not self._levels and not self._narrow:
            return found
        position = _position(number)
        for level, grid in self._levels.items():
            if position >> level in grid:
                cell = grid[position >> level]
                found += cell.lows.entries[: bisect_right(cell.lows.ends, number)]
                found += cell.highs.entries[bisect_left(cell.highs.ends, number) :]
        if narrow := self._narrow.get(position):
            started = narrow.lows.entries[: bisect_right(narrow.lows.ends, number)]
            ended = narrow.highs.entries[: bisect_left(narrow.highs.ends, number)]
            # One entry may have several intervals here, of which at most one holds the number.
            found += Counter(started) - Counter(ended)
        return found

    def crowding(self, key: Range) -> int:
        """An estimate of how many entries would share a message with `key`, itself included."""
        return sum(1 + max(map(self._count_at, interval)) for interval in key.intervals)

    def _count_at(self, number: Decimal) -> int:
        total = len(self._points.get(number, ()))
        position = _position(number)
        for level, grid in self._levels.items():
            if cell := grid.get(position >> level):
                total += bisect_right(cell.lows.ends, number)
                total += len(cell.highs.ends) - bisect_left(cell.highs.ends, number)
        return total


class PrefixIndex(Generic[Entry]):
    """A hash table for each length of prefix."""

    def __init__(self) -> None:
        self._by_length: dict[int, dict[str, dict[Entry, None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_length)

    def add(self, entry: Entry, key: Prefix) -> None:
        for prefix in key.prefixes:
            self._by_length.setdefault(len(prefix), {}).setdefault(prefix, {})[entry] = None

    def remove(self, entry: Entry, key: Prefix) -> None:
        for prefix in key.prefixes:
            table = self._by_length[len(prefix)]
            del table[prefix][entry]
            if not table[prefix]:
                del table[prefix]
            if not table:
                del self._by_length[len(prefix)]

    def find(self, value: str) -> list[Entry]:
        found: list[Entry] = []
        for length, table in self._by_length.items():
            if entries := table.get(value[:length]):
                found += entries
        return found

    def crowding(self, key: Prefix) -> int:
        """How many entries have one of these prefixes, counting `key` itself."""
        return sum(1 + len(self._by_length.get(len(p), {}).get(p, ())) for p in key.prefixes)
