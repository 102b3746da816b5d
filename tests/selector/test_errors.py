import pytest

from stompbroker.selector import SelectorError, parse


@pytest.mark.parametrize(
    ("text", "position", "problem"),
    [
        ("color =", 8, "expected a header name or a value, found the end"),
        ("color = 'red", 9, "no closing quote"),
        ("color = 'it''s", 9, "no closing quote"),
        ('color = "red"', 9, "single quotes"),
        ("color == 'red'", 7, "write = instead"),
        ("a = 1 && b = 2", 7, "write AND"),
        ("a = 1 || b = 2", 7, "write OR"),
        ("(a = 1", 7, "closing parenthesis"),
        ("a = 1)", 6, "found ')'"),
        ("a = 1 /* note", 7, "no closing */"),
        ("1 < n < 5", 7, "between two comparisons"),
        ("n = 08", 5, "octal"),
        ("id = 12ab", 6, "'12ab' is not a number"),
        ("a = NULL", 5, "IS NULL"),
        ("a > 'x'", 5, "found a string"),
        ("n + 1 = TRUE", 9, "TRUE or FALSE"),
        ("FALSE <> 0", 10, "TRUE or FALSE"),
        ("a = 1 AND 5", 11, "expected a condition, found a number"),
        ("a NOT = 1", 7, "BETWEEN, IN or LIKE"),
        ("a IN ('x',)", 11, "a quoted string or a number"),
        ("n + 1 LIKE '5%'", 1, "expected a header"),
        ("a LIKE 'x' ESCAPE ''", 19, "one character"),
        ("a OR upper(b) = 'X'", 6, "function upper is not supported"),
        ("XPATH '//a'", 1, "XPATH is not supported"),
        ("REGEX('(?=a)', b)", 7, "bad REGEX pattern"),
        ("REGEX(a, b)", 7, "a pattern in single quotes"),
        ("convert_string_expressions:a = ;", 32, "unexpected character ';'"),
        ("a = 1 'x\n\x1b'", 7, r"found 'x\n\x1b'"),
    ],
)
def test_error_names_the_position_and_the_problem(text, position, problem):
    with pytest.raises(SelectorError) as caught:
        parse(text)
    assert f"at position {position}: " in str(caught.value)
    assert problem in str(caught.value)


def test_bad_regex_writes_nothing_to_stderr(capfd):
    with pytest.raises(SelectorError):
        parse("REGEX('[', name)")
    assert capfd.readouterr().err == ""


def test_regex_patterns_of_one_selector_share_a_size_limit():
    one = "REGEX('[a-z]{1000}', name)"
    assert parse(one).matches({"name": "a" * 1000})
    with pytest.raises(SelectorError, match="too large"):
        parse(" OR ".join([one] * 20))


def test_length_limit_is_named():
    assert parse("a = 'x'", max_length=7).matches({"a": "x"})
    with pytest.raises(SelectorError, match="max_selector_length is 6"):
        parse("a = 'x'", max_length=6)


NESTINGS = {
    "parentheses": lambda depth: "(" * depth + "a = 1" + ")" * depth,
    "not": lambda depth: "NOT " * depth + "a = 1",
    "signs": lambda depth: "- " * depth + "a = 1",
    "logic": lambda depth: "b OR TRUE AND TRUE = (" * depth + "a = 1" + ")" * depth,
    "arithmetic": lambda depth: "0 + 1 * (" * depth + "a" + ")" * depth + " = 1",
}


@pytest.mark.parametrize("nested", NESTINGS.values(), ids=NESTINGS)
def test_depth_limit_is_named(nested):
    assert parse(nested(64)).matches({"a": "1"})
    with pytest.raises(SelectorError, match="max_selector_depth"):
        parse(nested(65))


@pytest.mark.parametrize("nested", NESTINGS.values(), ids=NESTINGS)
def test_huge_depth_setting_cannot_exhaust_the_stack(nested):
    assert parse(nested(100), max_depth=10**6).matches({"a": "1"})
    with pytest.raises(SelectorError, match="more than 100 levels"):
        parse(nested(2000), max_length=10**6, max_depth=10**6)


@pytest.mark.parametrize(
    "text",
    [
        " AND ".join(["(a = 1)"] * 3000),
        " OR ".join(f"a = '{n}'" for n in range(3000, 0, -1)),
        " + ".join(["a"] * 3000) + " = 3000",
        " * ".join(["-a"] * 3000) + " = 1",
    ],
    ids=["and", "or", "sum", "product"],
)
def test_long_flat_chain_is_not_nesting(text):
    selector = parse(text, max_length=10**6, max_depth=1)
    assert selector.matches({"a": "1"})
    assert selector.explain({"a": "0"})
