from itertools import permutations, product

import pytest

from stompbroker.patterns import Pattern, is_wildcard


def spellings(parts, longest):
    return [".".join(each) for n in range(1, longest + 1) for each in product(parts, repeat=n)]


NAMES = spellings("abc", 4)
MATCHED = {
    pattern: {name for name in NAMES if pattern.matches(name)}
    for pattern in map(Pattern, spellings("ab*>", 3))
}


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("a.b", ["a.b"], ["a", "a.b.c", "A.b", "a.*"]),
        ("a.*", ["a.b", "a."], ["a", "a.b.c", "b.b"]),
        ("*.b.*", ["a.b.c"], ["a.b", "a.c.c"]),
        ("a.>", ["a", "a.b", "a.b.c"], ["ab", "b.a"]),
        ("a.*.>", ["a.b", "a.b.c"], ["a"]),
        (">", ["a", "a.b", ""], []),
        ("a*", ["a*"], ["a", "ab"]),
    ],
)
def test_a_pattern_matches_whole_parts(pattern, matching, other):
    assert [name for name in matching + other if Pattern(pattern).matches(name)] == matching


def test_only_a_whole_part_makes_a_wildcard():
    names = ["*", ">", "a.*.b", "a.>", "a", "a*", "a.>b", "a.**"]
    assert [name for name in names if is_wildcard(name)] == ["*", ">", "a.*.b", "a.>"]


def test_covering_means_matching_all_that_the_other_does():
    for wide, narrow in product(MATCHED, repeat=2):
        assert wide.covers(narrow) == (MATCHED[narrow] <= MATCHED[wide]), (wide, narrow)


def test_a_narrower_pattern_is_more_specific():
    for wide, narrow in permutations(MATCHED, 2):
        if MATCHED[narrow] < MATCHED[wide]:
            assert narrow.specificity > wide.specificity, (wide, narrow)


def test_literal_parts_count_first_and_then_the_leftmost():
    ranked = [">", "*.>", "*.*.*", "*.b.*", "a.>", "a.*.*", "*.b.c", "a.b.>", "a.b.c.>", "a.b.c"]
    keys = [Pattern(text).specificity for text in ranked]
    assert keys == sorted(set(keys))
