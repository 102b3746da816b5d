"""Decides whether one name or value is a misspelling of another."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

_LONGEST = 64  # Longer values are generated rather than typed.
_LONGEST_WORD = 24  # The time that difflib takes grows faster than a word's length.
_WORDS = re.compile(r"([^\W\d_]+)")
_SEPARATORS = re.compile(r"(?<![0-9])[-_. ]|[-_. ](?![0-9])")


def misspelt(wanted: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `wanted` most likely misspells, if any."""
    if len(wanted) > _LONGEST:
        return None
    best, best_score = None, 0.0
    for candidate in candidates:
        if candidate != wanted and len(candidate) <= _LONGEST:
            score = _similarity(wanted.casefold(), candidate.casefold())
            if score > best_score:
                best, best_score = candidate, score
    return best


def _similarity(first: str, second: str) -> float:
    if _SEPARATORS.sub("", first) == _SEPARATORS.sub("", second):
        # Separators do not matter in words (order_id, orderId), but do in numbers (-3, 3).
        return 1.0 if _WORDS.search(first) else 0.0
    # Ids differ in digits or single letters; a misspelling changes one word and nothing else.
    ours, theirs = _WORDS.split(first), _WORDS.split(second)
    if ours[::2] != theirs[::2]:
        return 0.0
    differing = [pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]]
    return _word_similarity(*differing[0]) if len(differing) == 1 else 0.0


def _word_similarity(first: str, second: str) -> float:
    if min(len(first), len(second)) < 3 or len(first) > _LONGEST_WORD:
        return 0.0
    # Two more letters tend to make another word: active and inactive.
    if abs(len(first) - len(second)) > 1:
        return 0.0
    if len(first) == len(second) and first[:-1] == second[:-1]:
        return 0.0  # Names such as workerA and workerB differ on purpose.
    needed = 0.65 if sorted(first) == sorted(second) else 0.8
    words = SequenceMatcher(None, first, second)
    if words.quick_ratio() < needed:
        return 0.0
    ratio = words.ratio()
    return ratio if ratio >= needed else 0.0
