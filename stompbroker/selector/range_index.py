"""Indexes that find the entries whose numeric range or prefix covers a header's value."""

from bisect import bisect_left, bisect_right
from collections import Counter
from decimal import Decimal
from itertools import count
from struct import Struct
from typing import Generic, TypeVar

from stompbroker.selector.numeric import NOT_A_NUMBER, read_number
from stompbroker.selector.ranges import Interval, Prefix, Range

Entry = TypeVar("Entry")

_pack_double, _unpack_integer = Struct("d").pack, Struct("Q").unpack
_SIGN_BIT = 1 << 63


def _position(number: Decimal) -> int:
    """A 64-bit integer that never falls as `number` rises. Close numbers may share one."""
    bits: int = _unpack_integer(_pack_double(float(number)))[0]
    return bits + _SIGN_BIT if bits < _SIGN_BIT else 2 * _SIGN_BIT - bits


def _node_address(interval: Interval) -> tuple[int, int]:
    """The height and number of the lowest tree node that spans both ends of `interval`."""
    low, high = map(_position, interval)
    height = (low ^ high).bit_length()
    return height, low >> height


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


class _Node(Generic[Entry]):
    """The intervals that cross the middle of one node of the tree."""

    __slots__ = ("highs", "lows")

    def __init__(self) -> None:
        self.lows: _SortedEnds[Entry] = _SortedEnds()
        self.highs: _SortedEnds[Entry] = _SortedEnds()


class RangeIndex(Generic[Entry]):
    """A centred interval tree, beside a hash table for single numbers.

    The tree's shape is fixed: it is the binary tree over all 64-bit positions, of which only the
    nodes that hold an interval exist. So it is never rebalanced, and a search visits at most one
    node of each height.
    """

    def __init__(self) -> None:
        self._points: dict[Decimal, dict[Entry, None]] = {}
        self._levels: dict[int, dict[int, _Node[Entry]]] = {}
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
            height, number = _node_address((low, high))
            level = self._levels.setdefault(height, {})
            node = level.get(number) or level.setdefault(number, _Node())
            node.lows.add(low, serial, entry)
            node.highs.add(high, serial, entry)

    def remove(self, entry: Entry, key: Range) -> None:
        serial = self._serials.pop(entry)
        for low, high in key.intervals:
            if low == high:
                del self._points[low][entry]
                if not self._points[low]:
                    del self._points[low]
                continue
            height, number = _node_address((low, high))
            level = self._levels[height]
            level[number].lows.remove(low, serial)
            level[number].highs.remove(high, serial)
            if not level[number].lows.ends:
                del level[number]
            if not level:
                del self._levels[height]

    def find(self, value: str) -> list[Entry]:
        number = read_number(value)
        if number is NOT_A_NUMBER:
            return []
        found = list(self._points.get(number, ())) if self._points else []
        if not self._levels:
            return found
        position = _position(number)
        for height, level in self._levels.items():
            node = level.get(position >> height)
            if node is None:
                continue
            lows, highs = node.lows, node.highs
            if number > highs.ends[-1] or number < lows.ends[0]:
                continue
            # Every interval here crosses the middle, so only its end on the number's side matters.
            if not height:
                found += self._in_leaf(node, number)
            elif position >> (height - 1) & 1:
                found += highs.entries[bisect_left(highs.ends, number) :]
            else:
                found += lows.entries[: bisect_right(lows.ends, number)]
        return found

    @staticmethod
    def _in_leaf(node: _Node[Entry], number: Decimal) -> list[Entry]:
        """A leaf has no middle. Its intervals are too narrow for a float, so both ends count."""
        started = node.lows.entries[: bisect_right(node.lows.ends, number)]
        ended = node.highs.entries[: bisect_left(node.highs.ends, number)]
        # One entry may have several intervals here, of which at most one is open at the number.
        return list(Counter(started) - Counter(ended))

    def crowding(self, key: Range) -> int:
        """An estimate of how many entries would share a message with `key`, itself included."""
        return sum(1 + max(map(self._count_at, interval)) for interval in key.intervals)

    def _count_at(self, number: Decimal) -> int:
        total = len(self._points.get(number, ()))
        position = _position(number)
        for height, level in self._levels.items():
            if node := level.get(position >> height):
                total += bisect_right(node.lows.ends, number) - bisect_left(node.highs.ends, number)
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
