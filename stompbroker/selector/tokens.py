"""Selector text -> tokens."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from stompbroker.selector.errors import error_at, shown
from stompbroker.selector.numeric import CONTEXT

KEYWORDS = frozenset(
    {"AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE"}
)

# ActiveMQ and Artemis need this prefix to read headers as numbers. Here that is always done.
_PREFIX = re.compile(r"\s*convert_string_expressions:")

# A number takes in the letters that follow it, so that `5px` is refused as one bad number.
_TOKEN = re.compile(
    r"""
      (?P<name>    (?:[^\W\d]|\$) [\w$\u0300]* (?:[-.][^\W\d_][\w$\u0300]*)* )
    | (?P<skip>    \s+ | --[^\r\n]* | /\*.*?\*/ )
    | (?P<string>  '[^']*+ (?:''[^']*+)* '(?!') )
    | (?P<quoted>  "[^"]*+ (?:""[^"]*+)* "(?!") )
    | (?P<number>  0[xX][\w.]* | \.?[0-9] (?:[eE][+-][0-9]|[\w.])* )
    | (?P<mistake> == | /\* | && | \|\| )
    | (?P<symbol>  <> | != | <= | >= | [-+*/%=<>(),] )
    | (?P<other>   . )
    """,
    re.VERBOSE | re.DOTALL,
)
# Java allows these Unicode categories in a name, and `re` has no class for them. So `_TOKEN` sees
# one stand-in for each: currency signs, connecting punctuation, and marks such as Hindi's vowels.
_STAND_INS = {"Sc": "$", "Pc": "_", "Mn": "\u0300", "Mc": "\u0300"}
_JOINERS = "\u200c\u200d"  # Persian and the scripts of India have these invisible marks in words.

_HEXADECIMAL = re.compile(r"0[xX]([0-9a-fA-F]+(?:_+[0-9a-fA-F]+)*)[lL]?")
_BINARY = re.compile(r"0[bB]([01]+)[lL]?")
_INTEGER = re.compile(r"([0-9]+)[lL]?")
_FRACTION = re.compile(r"((?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)[fFdD]?")
_DIGIT_SEPARATORS = re.compile(r"(?<=[0-9])_+(?=[0-9])")

_ADVICE = {
    "'": "this string has no closing quote",
    '"': "this name has no closing quote, and strings take single quotes",
    "/*": "this comment has no closing */",
    "==": "write = instead of ==",
    "&&": "write AND instead of &&",
    "||": "write OR instead of ||",
    "!": "write NOT instead of !",
}


class Token(NamedTuple):
    # "name", "quoted" (a name too), "string", "number", "end", a symbol, or a keyword in capitals
    kind: str
    text: str
    start: int
    end: int


def tokenize(text: str) -> list[Token]:
    """The tokens of `text`, closed by one of kind "end"."""
    prefix = _PREFIX.match(text)
    tokens = []
    scanned = text if text.isascii() else "".join(map(_stand_in, text))
    for match in _TOKEN.finditer(scanned, prefix.end() if prefix else 0):
        kind = match.lastgroup or "other"
        if kind == "skip":
            continue
        word = text[match.start() : match.end()]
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


def is_bare_name(name: str) -> bool:
    """Whether a selector can name this header without double quotes."""
    match = _TOKEN.fullmatch("".join(map(_stand_in, name)))
    return bool(match and match.lastgroup == "name") and name.upper() not in KEYWORDS


def _stand_in(character: str) -> str:
    category = "Mn" if character in _JOINERS else unicodedata.category(character)
    return _STAND_INS.get(category, character)


def string_value(token: Token) -> str:
    return token.text[1:-1].replace("''", "'")


def quoted_name(token: Token) -> str:
    if len(token.text) == 2:
        raise error_at(token.start, "this name is empty, and strings take single quotes")
    return token.text[1:-1].replace('""', '"')


def string_literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def number_value(token: Token) -> Decimal:
    if match := _HEXADECIMAL.fullmatch(token.text):
        return CONTEXT.create_decimal(int(match[1].replace("_", ""), 16))
    text = _DIGIT_SEPARATORS.sub("", token.text)
    if match := _BINARY.fullmatch(text):
        return CONTEXT.create_decimal(int(match[1], 2))
    if match := _INTEGER.fullmatch(text):
        digits = match[1]
        if not digits.startswith("0"):
            return CONTEXT.create_decimal(digits)
        if "8" in digits or "9" in digits:
            raise error_at(
                token.start, f"{shown(token.text)} is not a number: a leading zero means octal"
            )
        return CONTEXT.create_decimal(int(digits, 8))
    if match := _FRACTION.fullmatch(text):
        return CONTEXT.create_decimal(match[1])
    advice = "text needs single quotes, and a header's name with it double quotes"
    raise error_at(token.start, f"{shown(token.text)} is not a number; {advice}")
