import pytest

from stompbroker.selector import SelectorError, near_miss, parse

NAMES = ["x-2fa", "utf-8", "in", "a b", 'say "hi"', "it's", "a:b\\c", "--", "9", "color"]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.mark.parametrize("name", NAMES)
def test_double_quotes_name_any_header(name):
    for form in ("{} = '7'", "{} IN ('7')", "{} + 1 > 7", "a = ({})", "REGEX('7', {})"):
        selector = parse(form.format(quoted(name)))
        assert selector.matches({name: "7", "a": "7"})
        assert not selector.matches({name: "6", "a": "7"})


@pytest.mark.parametrize(
    "text", ['a = "b"', 'a <> "b c"', 'a IN ("b")', 'a LIKE "b%"', '"" = 1', '"a = 1']
)
def test_a_string_in_double_quotes_is_still_a_mistake(text):
    with pytest.raises(SelectorError, match="single quotes"):
        parse(text)


def test_a_name_that_lacks_its_quotes_is_pointed_out():
    with pytest.raises(SelectorError, match="double quotes"):
        parse("x-2fa = 'on'")
    for text in ("utf-8 = 1", "'utf-8' = 'yes'"):
        assert "double quotes" in near_miss(parse(text), [{"utf-8": "1"}])
