"""The routes of export and import. A message has the same form in both."""

import base64
import json
from dataclasses import replace
from typing import Annotated, Any, NotRequired

from flask import Blueprint, Response, g
from flask.typing import ResponseReturnValue

from stompbroker.admin.api.description import BODY, PAGING, described
from stompbroker.admin.api.schemas import Shape
from stompbroker.admin.api.values import Fields, parameters, plain
from stompbroker.core.errors import quoted
from stompbroker.core.headers.schedule import FAR_FUTURE
from stompbroker.operations import Invalid, NotFound, Operations
from stompbroker.operations.transfer.records import Imported, Record

_MESSAGE: dict[str, Shape] = {
    "headers": NotRequired[dict[str, str]],
    "body": NotRequired[Annotated[str, "The body, if it is UTF-8."]],
    "body_base64": NotRequired[Annotated[str, "Any other body."]],
    "enqueued_at": NotRequired[float],
    "due": NotRequired[Annotated[float, "When a delayed or scheduled message is next due."]],
}
_UPLOAD = {"upload": NotRequired[Annotated[str, "In place of a body, one that came in parts."]]}
_FIELDS = (*_MESSAGE, *_UPLOAD)
# In seconds. A later time is surely one in milliseconds.
_LATEST = 2 * FAR_FUTURE // 1000


def add_transfer(api: Blueprint, operations: Operations) -> None:
    @api.get("/queues/<name>/export")
    @described(
        "Read a queue's whole messages, without consuming them. Each `next` works once.",
        {"items": [_MESSAGE], "next": str | None, "total": int},
        query=PAGING | {"selector": str},
    )
    def export(name: str) -> Response:
        page = operations.export(name, **parameters("selector"))
        answer = {"items": list(map(_written, page.items)), "next": page.next, "total": page.total}
        # Flask's own encoder would sort the headers.
        return Response(json.dumps(answer, separators=(",", ":")), mimetype="application/json")

    @api.post("/queues/<name>/import")
    @described(
        "Add messages to a queue, in order, up to the first that is refused.",
        Imported,
        body={"messages": [_MESSAGE | _UPLOAD]},
        also={409: Imported},
    )
    def import_(name: str) -> ResponseReturnValue:
        if (messages := Fields("messages").get("messages", list)) is None:
            raise Invalid("messages is missing")
        records, error = [], None
        try:
            for message in messages:
                records.append(_read(message, operations))
        except (Invalid, NotFound) as refusal:
            error = str(refusal)
        outcome = operations.import_(name, records, g.actor)
        outcome = replace(outcome, error=outcome.error or error)
        return plain(outcome), 200 if outcome.error is None else 409

    @api.post("/uploads")
    @described(
        "Begin or continue a body that is too large for one request to import.",
        {"upload": str},
        body={"upload": str} | BODY,
    )
    def upload() -> Any:
        given = Fields("upload", "body", "body_base64")
        return {"upload": operations.upload(given.get("upload", str), given.body())}


def _written(record: Record) -> dict[str, object]:
    message: dict[str, object] = {"headers": record.headers}
    try:
        message["body"] = record.body.decode()
    except UnicodeDecodeError:
        message["body_base64"] = base64.b64encode(record.body).decode()
    message["enqueued_at"] = record.enqueued / 1000
    if record.due:
        message["due"] = record.due / 1000
    return message


def _read(message: object, operations: Operations) -> Record:
    given = Fields.of(message, "a message", _FIELDS)
    if (upload := given.get("upload", str)) is None:
        body = given.body()
    elif given.body():
        raise Invalid("give a body or an upload, not both")
    else:
        body = operations.uploaded(upload)
    return Record(_headers(given), body, _time(given, "enqueued_at"), _time(given, "due"))


def _headers(given: Fields) -> dict[str, str]:
    """People write `"priority": 9`. A fraction is refused, since 1.10 would become 1.1."""
    headers = given.get("headers", dict) or {}
    for name, value in headers.items():
        if isinstance(value, int):
            headers[name] = json.dumps(value)
        elif not isinstance(value, str):
            raise Invalid(f"header {quoted(name)} must be a string")
    return headers


def _time(given: Fields, name: str) -> int:
    if (value := given.get(name, object)) is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= _LATEST:
        raise Invalid(f"{name} must be a number: a time in epoch seconds, not milliseconds")
    return round(value * 1000)
