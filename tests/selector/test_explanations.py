import pytest

from stompbroker.selector import Failure, near_miss, parse


def test_explain_lists_failing_clauses_as_written():
    selector = parse("color='blue' and (n > 1 AND (a OR JMSType = 'x')) AND NOT  ok -- note")
    assert selector.explain({"color": "red", "n": "2", "type": "y", "ok": "true"}) == [
        Failure("color='blue'", {"color": "red"}),
        Failure("(a OR JMSType = 'x')", {"a": None, "type": "y"}),
        Failure("NOT  ok", {"ok": "true"}),
    ]


@pytest.mark.parametrize(
    ("text", "headers", "description"),
    [
        ("color = 'blue'", {"color": "red"}, "color = 'blue' fails: color is 'red'"),
        ("color = 'blue'", {}, "color = 'blue' fails: color is missing"),
        ("'x' = a", {"a": ""}, "'x' = a fails: a is ''"),
        ("a > b", {"a": "1"}, "a > b fails: a is '1', b is missing"),
        ("JMSPriority > 5", {}, "JMSPriority > 5 fails: priority is '4'"),
        ("1 = 2", {}, "1 = 2 fails: it is never true"),
        ("a\n= 1", {"a": "x\n\x1b"}, r"a = 1 fails: a is 'x\n\x1b'"),
        ("a = 1", {"a": "x" * 9000}, f"a = 1 fails: a is '{'x' * 40}...{'x' * 20}'"),
    ],
)
def test_failure_is_described_in_one_line(text, headers, description):
    assert [failure.describe() for failure in parse(text).explain(headers)] == [description]


SAMPLES = [
    {"color": "blue", "size": "L", "order-id": "7", "correlation-id": "k1", "region": "west"},
    {"color": "green ", "size": "S", "state": "inactive", "to": "workerA", "n": "3"},
    {"color": "Blue", "size": "M", "id": "5f3a9c-77e1", "to": "node-a"},
]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("color = 'BLUE'", ["'BLUE'", "'blue'", "letter case"]),
        ("size IN ('xl', 's')", ["'s'", "'S'", "letter case"]),
        ("color LIKE 'GR%'", ["'GR%'", "letter case"]),
        ("size = 'M' AND color = 'blue'", ["'Blue'", "letter case"]),
        ("JMSDeliveryMode = 'non_persistent'", ["'NON_PERSISTENT'", "letter case"]),
        ("Color = 'blue'", ["'Color'", "'color'", "letter case"]),
        ("JMSCorrelationId = 'k1'", ["'JMSCorrelationID'", "letter case"]),
        ("color = 'green'", ["'green '", "spaces"]),
        ("colour = 'blue'", ["'colour'", "'color'", "misspelling"]),
        ("orderId > 1", ["'order-id'", "misspelling"]),
        ("color = 'bleu'", ["'bleu'", "'blue'", "misspelling"]),
        ("shape = 'x' OR color = 'blu'", ["'blu'", "'blue'", "misspelling"]),
        ("color = blue", ["quotes", "write 'blue'"]),
        ("blue = color", ["quotes", "write 'blue'"]),
        ("color = red", ["quotes", "write 'red'"]),
        ("size = colour", ["'color'", "misspelling"]),
        ("'color' = 'blue'", ["quotes", "'color' is text"]),
        ("color = 'blue' AND weight > 1", ["No waiting message has a 'weight' header"]),
        ("JMSType = 'x'", ["No waiting message has a 'type' header"]),
    ],
)
def test_near_miss_names_the_slip(text, words):
    sentence = near_miss(parse(text), SAMPLES)
    assert [word for word in words if word not in sentence] == [], sentence


@pytest.mark.parametrize(
    "text",
    [
        "color = 'blue'",
        "color = 'red'",
        "JMSCorrelationID = 'k2'",
        "id = '5f3a9d-77e1'",
        "to IN ('workerB', 'node-b')",
        "region = 'east'",
        "state = 'active'",
        "n = '-3'",
        "n > 5",
        "JMSPriority > 5",
        "color = 'blue' AND size = 'S'",
    ],
)
def test_plainly_different_value_is_no_near_miss(text):
    assert near_miss(parse(text), SAMPLES) is None


def test_no_samples_give_no_near_miss():
    assert near_miss(parse("color = 'blue'"), []) is None


def test_near_miss_is_found_among_long_values():
    samples = [{"color": f"{n}ab" * 10_000} for n in range(199)] + [{"color": "blue"}]
    assert "misspelling" in near_miss(parse("color = 'bleu'"), samples)
