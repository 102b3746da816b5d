import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stompbroker.admin import charts, formats
from stompbroker.operations.snapshots import Point

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None)
@given(VALUES)
def test_json_is_laid_out_as_the_standard_library_would(value):
    body = formats.laid_out(json.dumps([value]).encode(), cut=False)
    assert body == ("JSON", json.dumps([value], indent=2), False)


def test_laying_out_json_changes_no_number_and_drops_no_key():
    text = formats.laid_out(b'{"a":1.10,"a":1e400}', cut=False).text
    assert text == '{\n  "a": 1.10,\n  "a": 1e400\n}'


@pytest.mark.parametrize("depth", [500, 100_000])
def test_deep_nesting_is_cut_like_any_long_body(depth):
    body = formats.laid_out(b"[" * depth + b"]" * depth, cut=False)
    assert body.cut and len(body.text) == formats.TEXT_SHOWN


def test_binary_is_hex_but_text_cut_within_a_character_is_text():
    assert formats.laid_out(b"a\0", cut=False).text.split() == ["00000000", "61", "00", "a."]
    assert formats.laid_out("aé".encode()[:2], cut=False).form == "hex"
    assert formats.laid_out("aé".encode()[:2], cut=True) == ("text", "a", True)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.004, "4 ms"), (2.5, "2.5 s"), (61, "1 min 1 s"), (7200, "2 h"), (90_000, "1 d 1 h")],
)
def test_a_span_has_at_most_two_units(seconds, text):
    assert formats.span(seconds) == text


def test_a_chart_of_an_hour_is_thinned_but_keeps_its_spike():
    points = [Point(step * 5, 0, 0, 4000 if step == 333 else 0, 0) for step in range(721)]
    chart = charts.chart(points, {"ready": "ready"})
    assert (chart.levels, chart.times[0]) == (["4k", "2k", "0"], "60 min ago")
    assert "L278 0.0L" in chart.series[0].line
    assert chart.series[0].line.count("L") < 200


def test_a_chart_draws_nothing_before_its_first_point_nor_over_a_gap():
    points = [Point(at, 0, 0, 2, 0) for at in (0, 10, 90, 100)]
    (series,) = charts.chart(points, {"ready": "ready"}).series
    stretches = [re.findall(r"(\d+) ", each) for each in series.line.split("M")[1:]]
    assert [(xs[0], xs[-1]) for xs in stretches] == [("100", "150"), ("550", "600")]
    assert series.area.count("Z") == 2
    assert charts.chart([], {"ready": "ready"}).series == []


def test_long_texts_that_differ_anywhere_look_different_and_stay_text():
    assert formats.brief("x" * 100 + "a") != formats.brief("x" * 100 + "b")
    marks = {
        re.search('data-mark="(.*?)"', formats.folded(f"{'x' * 99}{n}{'x' * 99}"))[1] for n in "ab"
    }
    assert len(marks) == 2
    assert "<b" not in formats.folded('"><b>' * 100)
