"""The structure of a pattern that RE2 has accepted. What a character class means is left to RE2."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_DEEPEST = 30

_ESCAPE = r"\\(?:x\{\w+\}|x..|[0-7]{1,3}|[pP]\{[^}]*\}|[pP].|.)"
_RANGE_END = rf"(?:-(?:{_ESCAPE}|[^\]]))?+"
_IN_CLASS = rf"\[:\^?[a-z]+:\]|(?=\\[pPdDsSwW]){_ESCAPE}|(?:{_ESCAPE}|[^\]]){_RANGE_END}"
_COUNT = "0|[1-9][0-9]{0,3}"
_TOKEN = re.compile(
    rf"""
      (?P<unsupported> \\[BCQ] | \(\?[imsU-]*\)[*+?{{] )
    | (?P<flags> \(\?[imsU-]*[:)] )
    | (?P<open> \( (?:\?P?<[^>]*>)? )
    | (?P<close> \) )
    | (?P<bar> \| )
    | (?P<repeat> (?: [*+?] | \{{ (?P<least>{_COUNT}) (?P<upto>,(?:{_COUNT})?)? \}} ) \?? )
    | (?P<place> [$^] | \\[Abz] )
    | (?P<character> \[ \^?+ (?:\]{_RANGE_END})?+ (?:{_IN_CLASS})*+ \] | {_ESCAPE} | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_SIGNS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_TEXT_ENDS = {"^": r"\A", "$": r"\z"}


class Character(NamedTuple):
    pattern: str  # matches one character, and carries its flags


class Place(NamedTuple):
    kind: str  # \A, \z, \b, or ^ or $ for the ends of a line


class Repeat(NamedTuple):
    body: "Node"
    least: int
    most: int | None


@dataclass
class Group:
    flags: frozenset[str]  # those in force at the point up to which it has been read
    branches: list[list["Node"]] = field(default_factory=lambda: [[]])


Node = Character | Place | Repeat | Group


def read(pattern: str) -> Group | None:
    """None if it has something that only RE2 can search for."""
    groups = [Group(frozenset())]
    for token in _TOKEN.finditer(pattern):
        kind, text, group = token.lastgroup, token[0], groups[-1]
        branch = group.branches[-1]
        if kind == "unsupported" or len(groups) > _DEEPEST:
            return None
        if kind == "flags" and text.endswith(")"):
            group.flags = _changed(group.flags, text)
        elif kind in ("flags", "open"):
            groups.append(Group(group.flags if kind == "open" else _changed(group.flags, text)))
            branch.append(groups[-1])
        elif kind == "close":
            groups.pop()
        elif kind == "bar":
            group.branches.append([])
        elif kind == "repeat":
            branch.append(Repeat(branch.pop(), *_counts(token)))
        elif kind == "place":
            branch.append(Place(text if "m" in group.flags else _TEXT_ENDS.get(text, text)))
        else:
            branch.append(Character(f"(?{''.join(sorted(group.flags))}:{text})"))
    return groups[0]


def _changed(flags: frozenset[str], text: str) -> frozenset[str]:
    added, _, removed = text[2:-1].partition("-")
    return flags.union(added).difference(removed)


def _counts(token: re.Match[str]) -> tuple[int, int | None]:
    if token["least"] is None:
        return _SIGNS[token[0][0]]
    most = token["upto"][1:] if token["upto"] else token["least"]
    return int(token["least"]), int(most) if most else None
