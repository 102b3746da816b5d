import subprocess
import sys

import pytest

from stompbroker.selector import Term, parse

REDELIVERED = {"redelivered": "true", "JMSXDeliveryCount": "3"}


@pytest.mark.parametrize(
    ("text", "headers", "truth"),
    [
        ("price * 100 = 1999", {"price": "19.99"}, True),
        ("id = 9223372036854775807", {"id": "9223372036854775806"}, False),
        ("n = 010", {"n": "8"}, True),
        ("n = 010", {"n": "010"}, False),
        ("n > 1.5f AND n < 2D AND n = 17.5e-1d", {"n": "1.75"}, True),
        ("n = 1_000 AND n = 0x3_E8 AND n = 0b11_1110_1000L", {"n": "1000"}, True),
        ("नाम = 'सीता'", {"नाम": "सीता"}, True),
        ("नाम = 'सीता'", {"नाम": "सिता"}, False),
        ("ชื่อ = '£' AND €price > 1", {"ชื่อ": "£", "€price": "2"}, True),
        ("cafe\u0301 = 1 AND a\u200cb = 2", {"cafe\u0301": "1", "a\u200cb": "2"}, True),
        ("n-1 = 4", {"n": "5"}, True),
        ("10 - 2 - 3 = 5 AND 12 / 2 * 3 = 18", {}, True),
        ("n IN (5, -3, 'x')", {"n": "5.0"}, True),
        ("n IN (5, -3, 'x')", {"n": "-3"}, True),
        ("n IN (5, -3, 'x')", {"n": "x"}, True),
        ("n IN (5, -3, 'x')", {"n": "y"}, False),
        ("n NOT IN (5)", {}, None),
        ("n + 1 IN ('6', 'x')", {"n": "5"}, True),
        ("n + 1 <> 6", {"n": "abc"}, None),
        ("n BETWEEN low AND 3", {"n": "5"}, False),
        ("n BETWEEN low AND 9", {"n": "5"}, None),
        ("n > 0", {"n": "Infinity"}, False),
        ("n = n + 0", {"n": "NaN"}, None),
        ("n = 10", {"n": "1_0"}, False),
        ("n = 5", {"n": "\N{ARABIC-INDIC DIGIT FIVE}"}, False),
        ("n > 5", {"n": "9" * 100_000}, True),
        ("n > 5", {"n": "9" * 100_000 + "x"}, False),
        ("n > 5", {"n": "1e" + "9" * 100}, True),
        ("n * n > 0", {"n": "1e999999"}, None),
        ("n % 7 = 0", {"n": "1e999999"}, None),
        ("n + 1e-999999 > 0", {"n": "1e999999"}, True),
        ("n % 0 = 0", {"n": "5"}, None),
        ("a.b = 'x' AND x-b3-id = 'y'", {"a.b": "x", "x-b3-id": "y"}, True),
        ("xpath = 'x' AND regex = 'y'", {"xpath": "x", "regex": "y"}, True),
        ("a LIKE 'ab%bc'", {"a": "abc"}, False),
        ("a LIKE '" + "%a" * 500 + "%b%'", {"a": "a" * 100_000}, False),
        ("a LIKE '" + "%a_" * 500 + "%b_%'", {"a": "a" * 100_000}, False),
        ("REGEX('^(a+)+$', a)", {"a": "a" * 100_000 + "b"}, False),
        ("REGEX('^caf.$', a)", {"a": "café"}, True),
        ("REGEX('x', a)", {"a": "\udcffx"}, True),
        ("JMSXGroupSeq = 0 AND JMSExpiration = 0", {}, True),
        ("JMSDeliveryMode = 'NON_PERSISTENT' AND NOT persistent", {}, True),
        ("JMSReplyTo = 'queue://r'", {"reply-to": "/queue/r"}, True),
        ("JMSReplyTo = 'queue://r'", {"reply-to": "r"}, True),
        ("JMSReplyTo = 'temp-topic://r'", {"reply-to": "/remote-temp-topic/r"}, True),
        ("JMSDestination = 'queue://a'", {"destination": "/queue/a"}, True),
        ("JMSDestination = '/queue/a'", {"destination": "/queue/a"}, False),
        (
            "JMSDestination = 'topic://a'",
            {"destination": "/queue/b", "original-destination": "/topic/a"},
            True,
        ),
        ("JMSRedelivered AND JMSXDeliveryCount = 3", REDELIVERED, True),
        ("redelivered = 'false' AND JMSXDeliveryCount IN ('1')", {}, True),
    ],
    ids=lambda value: str(value)[:40],
)
def test_condition_is_true_false_or_unknown(text, headers, truth):
    assert parse(text).matches(headers) is (truth is True)
    assert parse(f"NOT ({text})").matches(headers) is (truth is False)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("JMSCorrelationID = 'c'", [("correlation-id", {"c"})]),
        ("'x' = a AND (n > 1 AND b IN ('y', 'z'))", [("a", {"x"}), ("b", {"y", "z"})]),
        ("JMSType = 'x' OR (type IN ('y') OR type = 'z')", [("type", {"x", "y", "z"})]),
        ("a = 'x' OR b = 'x'", []),
        ("a = 'x' OR a IS NULL", []),
        ("n = 5 AND n IN ('5', 5)", []),
        ("a <> 'x' AND a NOT IN ('x') AND NOT a = 'x' AND a = b", []),
        ("JMSPriority = '4' AND JMSDeliveryMode = 'PERSISTENT' AND JMSXGroupSeq = '0'", []),
        ("redelivered = 'true' AND JMSXDeliveryCount = '2'", []),
        ("", []),
    ],
)
def test_terms_are_top_level_comparisons_with_strings(text, terms):
    assert parse(text).terms == tuple(Term(header, frozenset(values)) for header, values in terms)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a = 'x'", {"x"}),
        ("a IN ('x', 'y') OR a = 'z'", {"x", "y", "z"}),
        ("a = 'x' AND b > 1", None),
        ("a = 'x' AND a = 'y'", None),
        ("a NOT IN ('x')", None),
        ("JMSPriority = '4'", None),
    ],
)
def test_a_sole_term_stands_for_the_whole_selector(text, values):
    assert parse(text).sole_term == (values and Term("a", frozenset(values)))


def test_re2_is_not_loaded_without_a_regex():
    script = (
        "import sys; from stompbroker.selector import parse; "
        "parse(\"a LIKE '_%x'\"); print('re2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
