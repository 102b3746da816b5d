"""The `tags` header of SUBSCRIBE, which is short for a selector on the `tag` header."""

from stompbroker.selector import tree
from stompbroker.selector.compiled import MAX_DEPTH, MAX_LENGTH, parse
from stompbroker.selector.errors import SelectorError, shown
from stompbroker.selector.tokens import string_literal


def with_tags(
    selector_text: str | None,
    tags: str,
    *,
    max_length: int = MAX_LENGTH,
    max_depth: int = MAX_DEPTH,
) -> str | None:
    """A selector that requires both `selector_text` and one of `tags`. `*` requires no tag."""
    if tags.strip() == "*":
        return selector_text
    names = sorted({name.strip() for name in tags.split("||")})
    if any(name in ("", "*") or "|" in name for name in names):
        raise SelectorError(f"tags must be * or names joined by ||, not {shown(tags)}")
    literals = ", ".join(map(string_literal, names))
    wanted = f"tag = {literals}" if len(names) == 1 else f"tag IN ({literals})"
    if not selector_text or selector_text.isspace():
        return wanted
    # Parsing the selector alone rejects unbalanced parentheses, which could close the ones added
    # here. Only the root's text is kept, because a trailing comment would hide the added clause.
    root = parse(selector_text, max_length=max_length, max_depth=max_depth).root
    condition = selector_text[root.start : root.end]
    if isinstance(root, tree.Junction) and root.operator == "OR":
        condition = f"({condition})"
    return f"{condition} AND {wanted}"
