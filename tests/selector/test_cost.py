import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stompbroker.selector import parse

LONG = {"a": "x" * 10_000, "reply-to": "x" * 10_000}


@pytest.mark.parametrize("text", ["", "a = 'x'", "a > 5", "a LIKE 'x%'", "a IN ('x', 'y', 'z')"])
def test_a_simple_selector_costs_one(text):
    assert parse(text).cost == 1


def test_the_cost_grows_with_the_selector():
    small, large = (parse(" OR ".join(["a > 5"] * count)).cost for count in (50, 500))
    assert small >= 25
    assert large == pytest.approx(10 * small, rel=0.05)


@pytest.mark.parametrize(
    "text",
    ["a LIKE '%y%'", "NOT a LIKE '%y_y%'", "REGEX('y', a)", "JMSReplyTo LIKE '%y%'", "a > 1"],
)
def test_a_scan_is_priced_by_the_length_of_its_header(text):
    selector = parse(text)
    assert selector.cost_for({"b": LONG["a"]}.get) == selector.cost
    assert selector.cost_for(LONG.get) >= selector.cost + 50


@pytest.mark.parametrize("text", ["a = 'x'", "a LIKE 'x%'", "a LIKE '%x'", "a IS NULL"])
def test_a_selector_that_scans_nothing_has_a_fixed_cost(text):
    selector = parse(text)
    assert (selector.scans, selector.cost_for(LONG.get)) == ((), selector.cost)


def test_a_regex_is_priced_by_its_program_rather_than_its_text():
    small, large = (parse(f"REGEX('[xy]{{{count}}}', a)") for count in (10, 999))
    assert large.cost_for(LONG.get) > 50 * small.cost_for(LONG.get)


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(
    st.lists(st.text("01é?__", max_size=4), min_size=3, max_size=4),
    st.text("01é?2", min_size=1, max_size=3),
    st.text("01é?2", max_size=6),
    st.text("01é?2", max_size=6),
)
def test_like_on_a_long_repetitive_value_agrees_with_a_regular_expression(pieces, unit, head, tail):
    value = head + (unit * 300)[:300] + tail
    for pattern in ("%".join(pieces), f"%{pieces[1]}%{pieces[2]}%", f"%{pieces[1]}%{tail}"):
        expected = re.fullmatch(re.escape(pattern).replace("%", ".*").replace("_", "."), value)
        assert parse(f"a LIKE '{pattern}'").matches({"a": value}) == bool(expected)
