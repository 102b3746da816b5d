"""The selector language: parsing, matching, index terms and explanations. It does no I/O."""

from stompbroker.selector.compiled import Failure, Selector, parse
from stompbroker.selector.errors import SelectorError
from stompbroker.selector.hints import near_miss
from stompbroker.selector.tags import with_tags
from stompbroker.selector.terms import Term

__all__ = ["Failure", "Selector", "SelectorError", "Term", "near_miss", "parse", "with_tags"]
