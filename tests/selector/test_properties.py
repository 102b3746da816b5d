import sqlite3
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from stompbroker.selector import SelectorError, near_miss, parse

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)

NAMES = ["a", "b", "JMSType", "JMSPriority", "JMSDeliveryMode", "JMSRedelivered"]
STRINGS = ["x", "5", "4", "", "true", "false", "NON_PERSISTENT"]
NUMBERS = ["0", "5", "2.5", "1e999999", "1e-999999", "1e9999999999999999999999", "9" * 5000]
MARKS = "AND OR NOT IN IS NULL LIKE ESCAPE BETWEEN TRUE REGEX( ( ) , = <> < + - * / % ' -- /* 0x"

names = st.sampled_from(NAMES)
strings = st.sampled_from(STRINGS).map("'{}'".format)
numbers = st.sampled_from(NUMBERS)
messages = st.dictionaries(
    st.sampled_from(["a", "b", "type", "priority", "persistent", "redelivered"]),
    st.sampled_from(STRINGS + NUMBERS) | st.text(st.characters(), max_size=4),
)


def spelled(template, *parts):
    return st.builds(template.format, *parts)


sums = st.recursive(
    names | numbers,
    lambda inner: spelled("({} {} -{})", inner, st.sampled_from("+-*/%"), inner),
    max_leaves=3,
)
selectors = st.recursive(
    st.one_of(
        spelled("{} = {}", names, strings),
        spelled("{} IN ({}, {})", names, strings, strings | numbers),
        spelled("{} {} {}", sums, st.sampled_from(["=", "<>", "<", ">="]), sums),
        spelled("{} NOT BETWEEN {} AND {}", sums, sums, sums),
        spelled("{} IS NULL", sums),
        spelled("REGEX({}, {})", strings, names),
        names,
    ),
    lambda inner: st.one_of(
        spelled("{} AND {}", inner, inner),
        spelled("({} OR {})", inner, inner),
        spelled("NOT {}", inner),
    ),
    max_leaves=4,
)
scraps = st.lists(
    names | strings | numbers | st.sampled_from(MARKS.split()) | st.text(max_size=2), max_size=8
).map(" ".join)


@seeded
@given(st.text(st.characters()) | scraps | spelled("{} {}", selectors, scraps), messages)
def test_any_text_is_refused_in_one_line_or_can_be_evaluated(text, headers):
    try:
        selector = parse(text)
    except SelectorError as error:
        assert str(error).isprintable()
    else:
        assert selector.matches(headers) in (True, False)


@seeded
@given(selectors, st.lists(messages, min_size=3, max_size=6))
def test_terms_and_explanations_agree_with_the_matcher(text, samples):
    selector = parse(text, max_length=10**6)
    # Under NOT the matcher takes none of its short cuts.
    plain = parse(f"NOT NOT ({text})", max_length=10**6)
    for headers in samples:
        failures = selector.explain(headers)
        assert selector.matches(headers) is plain.matches(headers) is (not failures)
        assert all(failure.describe().isprintable() for failure in failures)
    assert (near_miss(selector, samples) or "").isprintable()


@seeded
@given(selectors, messages)
def test_every_match_satisfies_every_term(text, headers):
    selector = parse(text, max_length=10**6)
    # Random headers seldom match, so try those that the terms ask for, spoiling one at a time.
    wanted = headers | {term.header: min(term.values) for term in selector.terms}
    for term in selector.terms:
        without = {name: value for name, value in wanted.items() if name != term.header}
        assert not selector.matches(without)
        for value in {*STRINGS, "5.0", "TRUE"} - term.values:
            assert not selector.matches(without | {term.header: value})


@seeded
@given(st.text("ab%_.\n", max_size=6), st.lists(st.text("ab.\n", max_size=6), min_size=5))
def test_like_agrees_with_sqlite(pattern, values):
    matches = parse(f"a LIKE '{pattern}'").matches
    with closing(sqlite3.connect(":memory:")) as database:
        for value in values:
            (expected,) = database.execute("SELECT ? LIKE ?", (value, pattern)).fetchone()
            assert matches({"a": value}) == bool(expected)
