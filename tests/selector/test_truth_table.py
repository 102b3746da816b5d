import json
from pathlib import Path

import pytest

from stompbroker.selector import SelectorError, parse

TABLE = json.loads((Path(__file__).parents[1] / "data" / "selectors.json").read_text("utf-8"))
MESSAGES = {
    name: {"message-id": name, "timestamp": "1700000000000", **headers}
    for name, headers in TABLE["messages"].items()
}
VALID = {c["selector"]: c["matches"] for c in TABLE["cases"] if c["matches"] != "invalid"}
INVALID = [c["selector"] for c in TABLE["cases"] if c["matches"] == "invalid"]


@pytest.mark.parametrize("text", VALID)
def test_selector_matches_exactly_the_listed_messages(text):
    selector = parse(text)
    matched = [name for name, headers in MESSAGES.items() if selector.matches(headers)]
    unexplained = [name for name, headers in MESSAGES.items() if not selector.explain(headers)]
    assert matched == unexplained == VALID[text]


@pytest.mark.parametrize("text", INVALID)
def test_invalid_selector_is_refused_with_a_position(text):
    with pytest.raises(SelectorError, match=r"at position \d+: "):
        parse(text)
