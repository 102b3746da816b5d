"""Destination wildcards, by ActiveMQ's rules.

A name is parts joined by dots. `*` stands for one whole part. `>` stands for the rest of the name,
which may be nothing: `a.>` matches `a`. Inside a longer part both are ordinary characters.
"""

from dataclasses import dataclass, field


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
