import pytest

from stompbroker.selector import SelectorError, Term, parse, with_tags


def test_tags_become_an_indexed_selector():
    assert parse(with_tags(None, " B||it's || B")).terms == (Term("tag", frozenset({"B", "it's"})),)


def test_same_tags_in_any_order_give_one_text():
    assert with_tags(None, "A || B") == with_tags(" ", "B||A")


@pytest.mark.parametrize("selector", [None, "a = 1"])
def test_star_adds_nothing(selector):
    assert with_tags(selector, " * ") == selector


@pytest.mark.parametrize(
    "selector",
    ["a = 1", "a = 1 OR b = 2", "a = 1 -- note", "convert_string_expressions:a = 1", "NOT a = 2"],
)
def test_message_must_pass_both_selector_and_tags(selector):
    matches = parse(with_tags(selector, "A")).matches
    assert matches({"a": "1", "tag": "A"})
    assert not matches({"a": "1", "tag": "B"})
    assert not matches({"a": "2", "tag": "A"})


def test_invalid_selector_stays_invalid_at_its_own_position():
    with pytest.raises(SelectorError, match="position 6"):
        with_tags("a = 1) OR (b = 2", "A")


def test_limits_are_the_callers():
    with pytest.raises(SelectorError, match="max_selector_length"):
        with_tags("a = 1", "A", max_length=4)


@pytest.mark.parametrize("tags", ["", " ", "A ||", "|| A", "A || *", "A | B", "A ||| B"])
def test_bad_tags_are_refused_by_name(tags):
    with pytest.raises(SelectorError, match=r"^tags "):
        with_tags(None, tags)
