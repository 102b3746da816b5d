"""How a mistake in the settings is reported."""

import difflib
from collections.abc import Iterable

from stompbroker.logs import printable

_LONGEST_QUOTE = 60


class ConfigError(Exception):
    """One line that says where the settings are wrong and why. It never holds a secret."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


def quote(text: str) -> str:
    """Quotes `text` for an error, but hides what may be a secret that is under the wrong key."""
    if any(sign in text.lower() for sign in ("@", "password=", "scrypt:", "postgres")):
        return "(not shown)"
    return f"'{text[:_LONGEST_QUOTE]}...'" if len(text) > _LONGEST_QUOTE else f"'{text}'"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    close = difflib.get_close_matches(word[:_LONGEST_QUOTE].lower(), list(choices), n=1)
    return close[0] if close else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """The nearest right spelling or, when none is near, all of them."""
    choices = list(choices)
    close = nearest(word, choices)
    return f"did you mean {close}?" if close else f"expected one of {', '.join(choices)}"
