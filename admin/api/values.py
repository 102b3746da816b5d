"""Reads the API's query parameters and JSON bodies, and turns snapshots into JSON."""

import base64
import codecs
import json
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, Self, TypeVar

from flask import request

from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.values import whole_number
from stompbroker.operations import Invalid, Selection
from stompbroker.operations.actions.simple import encoded

Value = TypeVar("Value")

_KINDS = {str: "a string", bool: "true or false", list: "a list", dict: "an object"}

SELECTION_FIELDS = ("selector", "ids", "keys", "all", "as_of")


def plain(value: Any) -> Any:
    """Converts a snapshot to JSON's types. Bytes are only previews, so bad UTF-8 is replaced."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return list(map(plain, value))
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    return value.decode(errors="replace")


def body_fields(body: bytes, cut: bool) -> dict[str, str | None]:
    """A body that was `cut` short may end in the middle of a character, and is still text."""
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(body, final=not cut)
    except UnicodeDecodeError:
        return {"body": None, "body_base64": base64.b64encode(body).decode()}
    return {"body": text, "body_base64": None}


def parameters(*names: str) -> dict[str, Any]:
    """The query parameters `limit`, `after` and `names`, leaving out those that are empty."""
    given: dict[str, Any] = {
        name: request.args[name] for name in ("limit", "after", *names) if request.args.get(name)
    }
    if "limit" in given:
        try:
            given["limit"] = whole_number("limit", given["limit"])
        except Refused as refusal:
            raise Invalid(str(refusal)) from None
    return given


class Fields:
    """A POST's JSON object. An unknown field is refused: a typo must not widen a purge."""

    def __init__(self, *known: str) -> None:
        try:
            given = json.loads(request.get_data().strip() or b"{}")
        except (ValueError, RecursionError) as error:
            raise Invalid(f"the request's body is not JSON: {error}") from None
        self._take(given, "the request's body", known)

    @classmethod
    def of(cls, given: object, what: str, known: Sequence[str]) -> Self:
        """For an object within the request's."""
        inner = cls.__new__(cls)
        inner._take(given, what, known)
        return inner

    def _take(self, given: object, what: str, known: Sequence[str]) -> None:
        if not isinstance(given, dict):
            raise Invalid(f"{what} must be a JSON object")
        for name in given:
            if name not in known:
                expected = ", ".join(known) or "none"
                raise Invalid(f"unknown field {quoted(name)}; {what} takes {expected}")
        self._given = given

    def get(self, name: str, kind: type[Value]) -> Value | None:
        value = self._given.get(name)
        if value is not None and not isinstance(value, kind):
            raise Invalid(f"{name} must be {_KINDS[kind]}")
        return value

    def required(self, name: str) -> object:
        """For a field whose null means something, and so differs from leaving it out."""
        if name not in self._given:
            raise Invalid(f"{name} is missing")
        return self._given[name]

    def _strings(self, name: str) -> tuple[str, ...] | None:
        values = self.get(name, list)
        if values is not None and not all(isinstance(value, str) for value in values):
            raise Invalid(f"{name} must be a list of strings")
        return None if values is None else tuple(values)

    def selection(self) -> Selection:
        return Selection(
            all=bool(self.get("all", bool)),
            selector=self.get("selector", str),
            ids=self._strings("ids"),
            keys=self._strings("keys"),
            as_of=self.get("as_of", str),
        )

    def headers(self) -> dict[str, str]:
        headers = self.get("headers", dict) or {}
        for name, value in headers.items():
            if not isinstance(value, str):
                raise Invalid(f"header {quoted(name)} must be a string")
        return headers

    def body(self) -> bytes:
        text, packed = self.get("body", str), self.get("body_base64", str)
        if packed is None:
            return encoded(text or "", "body")
        if text is not None:
            raise Invalid("give body or body_base64, not both")
        try:
            return base64.b64decode(packed, validate=True)
        except ValueError:
            raise Invalid("body_base64 is not base64") from None
