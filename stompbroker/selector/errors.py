"""The selector error, and how users' text is shown in one-line messages."""


class SelectorError(ValueError):
    """A selector is invalid or over a limit. The message is one line."""


def error_at(offset: int, problem: str) -> SelectorError:
    return SelectorError(f"invalid selector at position {offset + 1}: {problem}")


def one_line(text: str, limit: int = 60) -> str:
    """Cut `text` to `limit` characters and escape those that do not print."""
    if len(text) > limit:
        text = text[:limit] + "..."
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shown(value: str) -> str:
    """In quotes. Long values mostly differ at their ends, so it is the middle that is cut."""
    if len(value) <= 60:
        return f"'{one_line(value)}'"
    return f"'{one_line(value, 40)}{one_line(value[-20:])}'"
