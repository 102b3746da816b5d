"""Destination wildcards, by ActiveMQ's rules.

A name is parts joined by dots. `*` stands for one whole part. `>` stands for the rest of the name,
which may be nothing: `a.>` matches `a`. Inside a longer part both are ordinary characters.
"""

from dataclasses import dataclass, field

# The keys of an exchange are the topics whose first part is this and the exchange's name.
EXCHANGE = "exchange:"


def exchange_part(exchange: str) -> str:
    """An exchange's name may have dots, but no slash."""
    return EXCHANGE + exchange.replace(".", "/")


def is_wildcard(name: str) -> bool:
    if "*" not in name and ">" not in name:
        return False
    return any(part in ("*", ">") for part in name.split("."))


@dataclass(frozen=True, slots=True)
class Pattern:
    text: str
    _parts: tuple[str, ...] = field(init=False, repr=False, compare=False)
    _open_ended: bool = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        parts = self.text.split(".")
        open_ended = ">" in parts
        if open_ended:
            # Every name has a first part, so `>` and `*.>` are the same pattern.
            parts = parts[: parts.index(">")] or ["*"]
        object.__setattr__(self, "_parts", tuple(parts))
        object.__setattr__(self, "_open_ended", open_ended)

    def __str__(self) -> str:
        return self.text

    def matches(self, name: str) -> bool:
        return self._admits(name.split("."))

    def covers(self, other: "Pattern") -> bool:
        """Whether this pattern matches every name that `other` can match."""
        return (self._open_ended or not other._open_ended) and self._admits(other._parts)

    def overlaps(self, other: "Pattern") -> bool:
        """Whether some name matches both."""
        shorter, longer = sorted((self, other), key=lambda pattern: len(pattern._parts))
        if len(shorter._parts) < len(longer._parts) and not shorter._open_ended:
            return False
        pairs = zip(self._parts, other._parts, strict=False)
        return all(mine == theirs or "*" in (mine, theirs) for mine, theirs in pairs)

    @property
    def specificity(self) -> tuple[int, ...]:
        """A sort key, greater for the narrower of two patterns that match one name.

        More literal parts win. Then, from the left, a literal beats `*`, which beats `>`.
        """
        ranks = [1 if part == "*" else 2 for part in self._parts]
        return (ranks.count(2), *ranks, 0 if self._open_ended else 3, self.text != ">")

    def _admits(self, parts: list[str] | tuple[str, ...]) -> bool:
        extra = len(parts) - len(self._parts)
        if extra < 0 or (extra and not self._open_ended):
            return False
        return all(mine in ("*", part) for mine, part in zip(self._parts, parts, strict=False))


@dataclass(frozen=True, slots=True)
class KeyPattern:
    """`*` stands for one part, and `#` for any number of parts, wherever it is.

    Neither stands for the part that names an exchange, so exchanges stay apart.
    """

    text: str
    _parts: tuple[str, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_parts", tuple(self.text.split(".")))

    @property
    def literals(self) -> list[str]:
        return [part for part in self._parts if part not in ("*", "#")]

    @property
    def cover(self) -> str:
        """The narrowest `Pattern` that matches all that this does."""
        parts = self._parts
        return ".".join((*parts[: parts.index("#")], ">")) if "#" in parts else self.text

    def matches(self, name: str) -> bool:
        """After a mismatch only the latest `#` takes one more part, so the time is bounded."""
        if name.startswith(EXCHANGE) and not self.text.startswith(EXCHANGE):
            return False
        mine, theirs = self._parts, name.split(".")
        here = there = 0
        retry: tuple[int, int] | None = None
        while there < len(theirs):
            if here < len(mine) and mine[here] == "#":
                here += 1
                retry = here, there
            elif here < len(mine) and mine[here] in ("*", theirs[there]):
                here, there = here + 1, there + 1
            elif retry is None:
                return False
            else:
                retry = here, there = retry[0], retry[1] + 1
        return all(part == "#" for part in mine[here:])
