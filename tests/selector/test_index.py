from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stompbroker.core.delivery.selector_index import SelectorIndex
from stompbroker.selector import parse

BIG = 2**63
# Signed zeros, overflow, underflow, and neighbours that a float or 50 digits cannot tell apart.
NUMBERS = [
    *("0", "0.0", "1", "5", "5.0", "5e0", "6", "2.5", "010", "0x10", "7L", "1e308", "1e309"),
    *("1e-400", "1e999999", "1e-999999", "1e-1000048", "1e9999999999999999999999", "1e-9999999"),
    *("5." + "9" * 30, "5." + "9" * 49, "5." + "9" * 60, "5." + "0" * 48 + "1", "9" * 600),
    *(str(BIG + step) for step in range(5)),
]
TEXTS = ["", "a", "ab", "abc", "a%", "a_", "a!", "é", "a" * 256, "a" * 300]
ODD_VALUES = [" 5 ", "+5", "005", "5.", ".5", "NaN", "Infinity", "1_0", "\u0665", "true", "8", "16"]

names = st.sampled_from(["n", "n", "n", "n", "JMSType", "JMSPriority", "JMSReplyTo"])
numbers = st.builds("{}{}".format, st.sampled_from(["", "", "-"]), st.sampled_from(NUMBERS))
operators = st.sampled_from(["<", "<=", ">", ">=", "=", "<>"])
texts = st.sampled_from(TEXTS)
maybe_not = st.sampled_from(["", "NOT"])


def spelled(template, *parts):
    return st.builds(template.format, *parts)


selectors = st.recursive(
    st.one_of(
        spelled("{} {} {}", names, operators, numbers),
        spelled("{} {} {}", numbers, operators, names),
        spelled("{} {} BETWEEN {} AND {}", names, maybe_not, numbers, numbers),
        spelled("{} IN ({}, {})", names, numbers, numbers | spelled("'{}'", texts)),
        spelled(
            "{} {} LIKE '{}%' {}", names, maybe_not, texts, st.sampled_from(["", "ESCAPE '!'"])
        ),
        spelled("{} LIKE '{}'", names, texts | st.just("queue%")),
        spelled("{} = '{}'", names, texts),
    ),
    lambda inner: st.one_of(
        spelled("({} AND {})", inner, inner),
        spelled("({} OR {})", inner, inner),
        spelled("NOT {}", inner),
    ),
    max_leaves=4,
)
VALUES = [*NUMBERS, *(f"-{number}" for number in NUMBERS), *TEXTS, *ODD_VALUES]
MESSAGES = [
    {},
    *({"n": value} for value in VALUES),
    *({"n": "5", "type": value, "priority": value, "reply-to": value} for value in VALUES),
]


def candidates(index, **headers):
    return sorted(index.candidates(SimpleNamespace(header=headers.get)))


def index_of(texts):
    index = SelectorIndex()
    for entry, text in enumerate(texts):
        index.add(entry, parse(text))
    return index


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(st.tuples(selectors, st.booleans()), min_size=4, max_size=12))
def test_every_matching_selector_is_a_candidate_exactly_once(entries):
    index = index_of(text for text, _ in entries)
    kept = {entry: parse(text) for entry, (text, keep) in enumerate(entries) if keep}
    for entry in set(index) - kept.keys():
        index.remove(entry)
    assert list(index) == list(kept)
    for headers in MESSAGES:
        found = candidates(index, **headers)
        assert len(found) == len(set(found))
        assert {e for e in kept if kept[e].matches(headers)} <= set(found) <= kept.keys()
    for entry in kept:
        index.remove(entry)
    assert not any(vars(index).values())


@pytest.mark.parametrize(
    ("spell", "value", "expected"),
    [
        (lambda k: f"n >= {k} AND n < {k + 1}", "64", [64]),
        (lambda k: f"{k} < n AND {k + 1} >= n", "64", [63]),
        (lambda k: f"n BETWEEN {-k - 1} AND {-k}", "-64", [63, 64]),
        (lambda k: f"n > {k}", "2", [0, 1]),
        (lambda k: f"n <= {k}", "198", [198, 199]),
        (lambda k: f"n = {BIG + k}", str(BIG + 7), [7]),
        (lambda k: f"n >= {BIG + k} AND n < {BIG + k + 1}", str(BIG + 7), [7]),
        (lambda k: f"n IN ({k}, {k + 1})", "7.0", [6, 7]),
        (lambda k: f"n < -{k} OR n > {k}", "-1.5", [0, 1]),
        (lambda k: f"n NOT BETWEEN -{k} AND {k}", "1", [0]),
        (lambda k: f"n > {k}", "text", []),
        (lambda k: f"n LIKE 'a{k}%'", "a123", [1, 12, 123]),
        (lambda k: f"n LIKE 'a{k}._%' OR n LIKE 'a{k}.b%'", "a12.b", [12]),
        (lambda k: f"type = 'x' AND n >= {k} AND n < {k + 1}", "64", [64]),
        (lambda k: f"type LIKE 'x%' AND n LIKE '{k}.%'", "64.", [64]),
    ],
)
def test_ranges_and_prefixes_narrow_the_candidates_to_the_matches(spell, value, expected):
    index = index_of(map(spell, range(200)))
    assert (index.unindexed, candidates(index, n=value)) == (0, expected)


def test_one_of_many_equal_ranges_can_be_removed():
    index = index_of(["n > 5"] * 5)
    index.remove(2)
    assert candidates(index, n="6") == [0, 1, 3, 4]
