"""Artemis's filter expressions, as selectors."""

from typing import Final

from stompbroker.core.errors import Refused
from stompbroker.selector import SelectorError
from stompbroker.selector.tokens import tokenize

# Here a name may always have hyphens.
_PREFIX: Final = "hyphenated_props:"
_NAMES: Final = {
    "AMQPriority": "JMSPriority",
    "AMQExpiration": "JMSExpiration",
    "AMQTimestamp": "JMSTimestamp",
    "AMQGroupID": "JMSXGroupID",
}
_UNSUPPORTED: Final = {
    "AMQDurable": "; use JMSDeliveryMode",
    "AMQAddress": "; use JMSDestination",
    "AMQUserID": "",
    "AMQSize": "",
}


def as_selector(text: str, max_length: int) -> str:
    """Text that is too long or malformed is left for the parser to refuse."""
    if len(text) > max_length:
        return text
    before, prefix, rest = text.partition(_PREFIX)
    if prefix and before.strip() in ("", "convert_string_expressions:"):
        text = before + " " * len(prefix) + rest
    try:
        names = [each for each in tokenize(text) if each.kind == "name"] if "AMQ" in text else []
    except SelectorError:
        return text
    pieces, position = [], 0
    for name in names:
        if name.text in _UNSUPPORTED:
            raise Refused(f"selector: {name.text} is not supported{_UNSUPPORTED[name.text]}")
        pieces += [text[position : name.start], _NAMES.get(name.text, name.text)]
        position = name.end
    return "".join(pieces) + text[position:]
