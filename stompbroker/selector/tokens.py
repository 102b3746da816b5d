"""Selector text -> tokens."""

import re
from decimal import Decimal
from typing import NamedTuple

from stompbroker.selector.errors import error_at, shown
from stompbroker.selector.numeric import CONTEXT

KEYWORDS = frozenset(
    {"AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE"}
)

# ActiveMQ and Artemis need this prefix to read headers as numbers. Here that is always done.
_PREFIX = re.compile(r"\s*convert_string_expressions:")

# A number takes in the letters that follow it, so that `5.0f` is refused as one bad number.
_TOKEN = re.compile(
    r"""
      (?P<name>    (?:[^\W\d]|\$) [\w$]* (?:[-.][^\W\d_][\w$]*)* )
    | (?P<skip>    \s+ | --[^\r\n]* | /\*.*?\*/ )
    | (?P<string>  '[^']*+ (?:''[^']*+)* '(?!') )
    | (?P<number>  0[xX][\w.]* | \.?[0-9] (?:[eE][+-][0-9]|[\w.])* )
    | (?P<mistake> == | /\* | && | \|\| )
    | (?P<symbol>  <> | != | <= | >= | [-+*/%=<>(),] )
    | (?P<other>   . )
    """,
    re.VERBOSE | re.DOTALL,
)
_HEXADECIMAL = re.compile(r"0[xX]([0-9a-fA-F]+)[lL]?")
_INTEGER = re.compile(r"([0-9]+)[lL]?")
_FRACTION = re.compile(r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")

_ADVICE = {
    "'": "this string has no closing quote",
    '"': "strings take single quotes, not double quotes",
    "/*": "this comment has no closing */",
    "==": "write = instead of ==",
    "&&": "write AND instead of &&",
    "||": "write OR instead of ||",
    "!": "write NOT instead of !",
}


class Token(NamedTuple):
    kind: str  # "name", "string", "number", "end", a symbol, or a keyword in capitals
    text: str
    start: int
    end: int


def tokenize(text: str) -> list[Token]:
    """The tokens of `text`, closed by one of kind "end"."""
    prefix = _PREFIX.match(text)
    tokens = []
    for match in _TOKEN.finditer(text, prefix.end() if prefix else 0):
        kind = match.lastgroup or "other"
        if kind == "skip":
            continue
        word = match[0]
        if kind == "name":
            if word.upper() in KEYWORDS and word.isascii():
                kind = word.upper()
        elif kind == "symbol":
            kind = "<>" if word == "!=" else word
        elif kind in ("mistake", "other"):
            raise error_at(match.start(), _ADVICE.get(word, f"unexpected character {shown(word)}"))
        tokens.append(Token(kind, word, match.start(), match.end()))
    tokens.append(Token("end", "", len(text), len(text)))
    return tokens


def string_value(token: Token) -> str:
    return token.text[1:-1].replace("''", "'")


def string_literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def number_value(token: Token) -> Decimal:
    if match := _HEXADECIMAL.fullmatch(token.text):
        return CONTEXT.create_decimal(int(match[1], 16))
    if match := _INTEGER.fullmatch(token.text):
        digits = match[1]
        if not digits.startswith("0"):
            return CONTEXT.create_decimal(digits)
        if "8" in digits or "9" in digits:
            raise error_at(
                token.start, f"{shown(token.text)} is not a number: a leading zero means octal"
            )
        return CONTEXT.create_decimal(int(digits, 8))
    if _FRACTION.fullmatch(token.text):
        return CONTEXT.create_decimal(token.text)
    raise error_at(token.start, f"{shown(token.text)} is not a number; text needs single quotes")
