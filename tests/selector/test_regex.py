"""The search by bitmaps must agree with RE2 on every pattern that it takes."""

from random import Random

import pytest

from stompbroker.selector import parse
from stompbroker.selector.regex import bitmaps, structure
from stompbroker.selector.regex.engine import compile_pattern, utf8

PATTERN_PARTS = r"""
    a a b b A k é É € . . - ] [ [^ { } , 0 1 2 : ( ( (?: (?i: (?-i: (?s: (?m: (?P<n> ) ) ) | |
    (?i) (?m) (?s) (?U) (?i-s) (?) * + ? *? {2} {0} {1,} {0,2} {1,3}? {,2} {02} {01,} ^ $ \A \z \b
    [ab] [^a] []a] [a-] [+-[:alpha:]] [:alpha:] [:^digit:] [[:upper:]] \w \W \d \s \pL \PL \p{Lu}
    \p{^Ll} \x61 \x{e9} \141 \0 \12 \n \. \\ \] \- \( \{ \B \C \Qa.\E
"""
CHARACTERS = "aaabbbAkK\N{KELVIN SIGN}éÉ€\U0001d49c-][{},012:.\\ \n\n_\0"


def disagreements(seed, count):
    random, compared, parts = Random(seed), 0, PATTERN_PARTS.split()
    while compared < count:
        pattern = "".join(random.choices(parts, k=random.randint(1, 8)))
        try:
            regex = compile_pattern(pattern)
        except ValueError:
            continue
        if (tree := structure.read(pattern)) is None:
            continue
        compared += 1
        for _ in range(12):
            characters = random.choice(["ab", "abA\n", pattern, CHARACTERS])
            value = "".join(random.choices(characters, k=random.randint(0, 7)))
            if bitmaps.occurs(tree, value, 10**6) != bool(regex.search(utf8(value))):
                yield pattern, value


def test_random_patterns_match_as_in_re2():
    assert list(disagreements(0, 2000)) == []


@pytest.mark.parametrize(
    "pattern",
    [
        "a" + "[ab]{1000}" * 3 + "c",
        "^[ab]{0,1000}[ab]{1000}.*c$",
        "^(?:a|b)*[ab]{200}c",  # It takes too many steps.
        r"\B[ab]{1000}c",  # It is not read.
        "(" * 500 + "[ab]{1000}c" + ")" * 500,
    ],
    ids=range(5),
)
def test_a_large_pattern_on_a_long_value(pattern):
    selector = parse(f"REGEX('{pattern}', n)")
    noise = "".join(Random(0).choices("ab", k=3000))
    values = ["a" * 7000 + noise + ending for ending in ("c", "", "éc")]
    assert [selector.matches({"n": value}) for value in values] == [True, False, ".*" in pattern]
