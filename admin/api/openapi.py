"""The OpenAPI document, made from Flask's URL map and each route's `described`."""

import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from flask import Blueprint, Flask, current_app, request
from werkzeug.routing import Rule

from stompbroker import __version__
from stompbroker.admin.api.description import Description, described, description_of, is_described
from stompbroker.admin.api.schemas import Schema, Schemas, Shape

JSON = "application/json"

_CHOICES = re.compile(r"<any\((.*?)\):\w+>")
_VARIABLE = re.compile(r"<(?:[^<>]*:)?(\w+)>")
_ERROR = {"$ref": "#/components/schemas/Error"}
_ERRORS = {
    400: "The request is bad.",
    401: "The user name or password is missing or wrong.",
    403: "The user lacks the role or a host. With no users, the Host header is not a loopback one.",
    404: "What the request names is not there.",
    409: "The broker's state forbids it.",
    413: "The request's body is too large.",
    415: "The request's body has the wrong Content-Type.",
    429: "Too many sign-ins have failed. Retry-After gives the seconds to wait.",
    500: "The broker failed, and its log has the details.",
    503: "The broker stands by or stopped before it could answer, or the host is not served.",
}
_ONLY_WITH_A_BODY = (413, 415)

openapi = Blueprint("openapi", __name__, url_prefix="/api/v1")


@openapi.get("/openapi.json")
@described("Get this document.", dict[str, object])
def describe() -> Any:
    return document(current_app) | {"servers": [{"url": request.script_root or "/"}]}


def document(app: Flask) -> dict[str, Any]:
    schemas = Schemas()
    paths: dict[str, dict[str, Any]] = {}
    for rule in app.url_map.iter_rules():
        view = app.view_functions[rule.endpoint]
        if not (rule.rule.startswith("/api/") or is_described(view)):
            continue
        methods = sorted(set(rule.methods or ()) - {"HEAD", "OPTIONS"})
        for path, choice in _paths(rule):
            for method in map(str.lower, methods):
                operation = _operation(schemas, method, path, description_of(view, choice))
                paths.setdefault(path, {})[method] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "stompbroker", "version": __version__},
        "paths": paths,
        # A broker without users asks for no sign-in.
        "security": [{"basic": []}, {}],
        "components": {
            "securitySchemes": {"basic": {"type": "http", "scheme": "basic"}},
            "schemas": schemas.named | {"Error": schemas.of({"error": str})},
            "responses": {
                f"Error{status}": {"description": cause, "content": {JSON: {"schema": _ERROR}}}
                for status, cause in _ERRORS.items()
            },
        },
    }


def _paths(rule: Rule) -> Iterator[tuple[str, str]]:
    """A rule with `<any(...)>` is a path for each choice."""
    found = _CHOICES.search(rule.rule)
    for choice in re.split(r",\s*", found[1]) if found else [""]:
        yield _VARIABLE.sub(r"{\1}", _CHOICES.sub(choice, rule.rule)), choice


def _operation(schemas: Schemas, method: str, path: str, route: Description) -> dict[str, Any]:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", path)
    ]
    in_query = [
        {"name": name, "in": "query", "schema": schemas.of(shape)}
        for name, shape in route.query.items()
    ]
    errors = [each for each in _ERRORS if method != "get" or each not in _ONLY_WITH_A_BODY]
    responses: dict[str, Any] = {
        str(status): {"$ref": f"#/components/responses/Error{status}"}
        for status in (errors if route.sign_in else ())
    }
    for status, shape in route.answers.items():
        content = _content(schemas, shape)
        if str(status) in responses:
            own = content.get(JSON, {}).get("schema")
            content[JSON] = {"schema": {"anyOf": [own, _ERROR]} if own else _ERROR}
        responses[str(status)] = {"description": HTTPStatus(status).phrase, "content": content}
    operation: dict[str, Any] = {
        # Generated clients name their methods by this, so it depends on nothing but the route.
        "operationId": "_".join([method, *re.findall(r"\w+", path.removeprefix("/api/v1"))]),
        "summary": route.summary,
        "parameters": in_path + in_query,
        "responses": responses,
    }
    if method != "get":
        body = route.body
        taken = (
            {body: {}} if isinstance(body, str) else {JSON: {"schema": schemas.of_request(body)}}
        )
        # Without a body a client would send no Content-Type, which is refused.
        operation["requestBody"] = {"required": True, "content": taken}
    if not route.sign_in:
        operation["security"] = []
    return operation


def _content(schemas: Schemas, shape: Shape) -> dict[str, Schema]:
    return {shape: {}} if isinstance(shape, str) else {JSON: {"schema": schemas.of(shape)}}
