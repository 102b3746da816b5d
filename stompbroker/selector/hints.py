"""Hints at the likely typing mistake in a selector that matches no waiting message."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from stompbroker.selector import tree
from stompbroker.selector.compiled import Clause, Selector
from stompbroker.selector.errors import one_line, shown
from stompbroker.selector.headers import DEFAULTS, JMS_NAMES, Headers, reader
from stompbroker.selector.like import like
from stompbroker.selector.spelling import misspelt
from stompbroker.selector.tokens import is_bare_name

# These bound the work, whatever the selector and the messages hold.
_MAX_SAMPLES = 200
_MAX_CLAUSES = 16
_MAX_TESTS = 16
_MAX_SPELLINGS = 8
_MAX_NAMES = 200
_MAX_VALUE_LENGTH = 512

_MAX_COMMON_SHOWN = 36

_Test = tuple[tree.Node, Sequence[Headers]]  # A predicate, and the messages that it rejected.


class _Hint(NamedTuple):
    of_many: str
    of_one: str  # the same, said of a single message
    sample: Headers  # one that shows the mistake


class NearMiss(NamedTuple):
    text: str
    sample: int  # the place of a sample that shows the mistake
    rank: int  # The lower it is, the more certain is the mistake.


def near_miss(selector: Selector, samples: Sequence[Headers]) -> str | None:
    """One sentence on the likely mistake; None if a sample matches or none comes close."""
    miss = closest(selector, samples)
    return miss.text if miss else None


def closest(
    selector: Selector, samples: Sequence[Headers], of_one: bool = False
) -> NearMiss | None:
    """With `of_one` the sample is one message, and nothing is claimed about the others."""
    samples = list(islice(samples, _MAX_SAMPLES))
    if not samples or any(map(selector.matches, samples)):
        return None
    failing = _failing_clauses(selector.clauses[:_MAX_CLAUSES], samples)
    every_test = ((node, kept) for clause, kept in failing for node in _predicates(clause.node))
    tests = list(islice(every_test, _MAX_TESTS))
    absent = _absent_headers([clause for clause, _ in failing], samples)
    searches = (
        _quoting_mistakes(tests, absent),
        _wrong_names(absent, samples),
        _case_and_spaces(tests),
        _misspelt_values(tests),
        (_missing(read.header, ".", samples[0]) for read in absent),
    )
    for rank, hints in enumerate(searches):
        for hint in hints:
            return NearMiss(
                hint.of_one if of_one else hint.of_many, samples.index(hint.sample), rank
            )
    return None


def _missing(header: str, ending: str, sample: Headers) -> _Hint:
    name = shown(header)
    return _Hint(
        f"No waiting message has a {name} header{ending}",
        f"This message has no {name} header{ending}",
        sample,
    )


def _having(name: str, samples: Sequence[Headers], value: str | None = None) -> Headers:
    """The first sample with this header, and with this value if one is given."""
    read = reader(name)
    present = [sample for sample in samples if read(sample) is not None] or samples
    return next((sample for sample in present if read(sample) == value), present[0])


def _failing_clauses(
    clauses: list[Clause], samples: Sequence[Headers]
) -> list[tuple[Clause, Sequence[Headers]]]:
    """The clauses that no sample passes, or else those that are a sample's only failure."""
    verdicts = [[clause.matches(sample) for clause in clauses] for sample in samples]
    never = [clause for i, clause in enumerate(clauses) if not any(row[i] for row in verdicts)]
    if never:
        return [(clause, samples) for clause in never]
    rejected: dict[int, list[Headers]] = {}
    for sample, row in zip(samples, verdicts, strict=True):
        if row.count(False) == 1:
            rejected.setdefault(row.index(False), []).append(sample)
    return [(clauses[i], kept) for i, kept in rejected.items()]


def _predicates(node: tree.Node) -> Iterator[tree.Node]:
    if isinstance(node, tree.Junction):
        for operand in node.operands:
            yield from _predicates(operand)
    else:
        yield node


def _absent_headers(clauses: list[Clause], samples: Sequence[Headers]) -> list[tree.Header]:
    reads = {read.name: read for clause in clauses for read in clause.reads}
    absent = (
        read
        for read in reads.values()
        if all(value is None for value in map(reader(read.header), samples))
    )
    return list(islice(absent, _MAX_SPELLINGS))


def _values(read: tree.Header, samples: Sequence[Headers]) -> list[str]:
    """The distinct values for which a name stands in the samples."""
    values = map(reader(read.name), samples)
    return list(dict.fromkeys(v for v in values if v is not None and len(v) <= _MAX_VALUE_LENGTH))


def _quoting_mistakes(tests: list[_Test], absent: list[tree.Header]) -> Iterator[_Hint]:
    for node, samples in tests:
        match node:
            case tree.Comparison("=" | "<>", tree.Header() as left, tree.Header() as right):
                for read, word in ((left, right), (right, left)):
                    if word not in absent or read in absent:
                        continue
                    is_value = word.name in _values(read, samples)
                    if is_value or (word is right and not any(_wrong_names([word], samples))):
                        start = f"Without quotes, {one_line(word.name)} names a header that"
                        end = f"; for the text, write {shown(word.name)}."
                        yield _Hint(
                            f"{start} no waiting message has{end}",
                            f"{start} this message lacks{end}",
                            _having(read.name, samples, word.name),
                        )
            case tree.Comparison(_, tree.String(name), tree.String() | tree.Number()):
                if any(JMS_NAMES.get(name, name) in sample for sample in samples):
                    cure = "leave them out" if is_bare_name(name) else "use double quotes"
                    text = f"In quotes, {shown(name)} is text; for the header, {cure}."
                    yield _Hint(text, text, _having(name, samples))


def _wrong_names(absent: list[tree.Header], samples: Sequence[Headers]) -> Iterator[_Hint]:
    if not absent:
        return
    seen = dict.fromkeys(name for sample in samples for name in islice(sample, _MAX_NAMES))
    names = [*islice(seen, _MAX_NAMES), *DEFAULTS]
    names += [name for name, header in JMS_NAMES.items() if header in seen or header in DEFAULTS]
    for read in absent:
        for name in names:
            if difference := _difference(read.name, name):
                ours, theirs = _contrasted(read.name, name)
                text = f"The selector reads {ours}, but the header is named {theirs}: {difference}."
                yield _Hint(text, text, _having(name, samples))
            elif name.startswith(f"{read.name}-") and not is_bare_name(name):
                text = f"Without double quotes around it, {shown(name)} is a subtraction."
                yield _Hint(text, text, _having(name, samples))
        if meant := misspelt(read.name, names):
            ending = f"; it may be a misspelling of {shown(meant)}."
            yield _missing(read.name, ending, _having(meant, samples))


def _compared_literals(node: tree.Node) -> tuple[tree.Header, list[str]] | None:
    match node:
        case tree.Comparison("=", tree.Header() as read, tree.String(value)):
            return read, [value]
        case tree.In(tree.Header() as read, strings):
            return read, sorted(strings)
    return None


def _case_and_spaces(tests: list[_Test]) -> Iterator[_Hint]:
    for node, samples in tests:
        if wanted := _compared_literals(node):
            read, literals = wanted
            folded = {literal.strip().casefold(): literal for literal in literals}
            for value in _values(read, samples):
                literal = folded.get(value.strip().casefold())
                if literal is not None and value not in literals:
                    yield _mismatch_hint(read, literal, value, _difference(literal, value), samples)
        elif isinstance(node, tree.Like) and isinstance(node.operand, tree.Header):
            exact = like(node.pattern, node.escape)
            caseless = like(node.pattern.lower(), node.escape and node.escape.lower())
            for value in _values(node.operand, samples):
                if caseless(value.lower()) and not exact(value):
                    yield _mismatch_hint(
                        node.operand, node.pattern, value, "the letter case differs", samples
                    )


def _misspelt_values(tests: list[_Test]) -> Iterator[_Hint]:
    budget = _MAX_SPELLINGS
    for node, samples in tests:
        if wanted := _compared_literals(node):
            read, literals = wanted
            values = [value for value in _values(read, samples) if value not in literals]
            for literal in literals[:budget]:
                budget -= 1
                if value := misspelt(literal, values):
                    yield _mismatch_hint(read, literal, value, "one may be a misspelling", samples)


def _difference(wanted: str, found: str) -> str | None:
    if wanted.strip() == found.strip():
        return "they differ by stray spaces"
    if wanted.casefold() == found.casefold():
        return "the letter case differs"
    if wanted.strip().casefold() == found.strip().casefold():
        return "they differ in letter case and by stray spaces"
    return None


def _mismatch_hint(
    read: tree.Header, wanted: str, found: str, reason: str | None, samples: Sequence[Headers]
) -> _Hint:
    ours, theirs = _contrasted(wanted, found)
    start = f"The selector wants {one_line(read.name)} {ours}, but"
    return _Hint(
        f"{start} waiting messages have {theirs}: {reason}.",
        f"{start} this message has {theirs}: {reason}.",
        _having(read.name, samples, found),
    )


def _contrasted(first: str, second: str) -> tuple[str, str]:
    """Long texts are shown from just before where they differ."""
    common = sum(takewhile(bool, map(str.__eq__, first, second)))
    if common < _MAX_COMMON_SHOWN:
        return shown(first), shown(second)
    start = common - _MAX_COMMON_SHOWN // 2
    return shown(f"...{first[start:]}"), shown(f"...{second[start:]}")
