"""Holds a broker's real answers against the OpenAPI document that it serves."""

import json
from urllib.parse import urlencode

from jsonschema import Draft202012Validator
from werkzeug.routing import Map, Rule

from tests.api.support import Api

V1 = "/api/v1"


def closed(schema):
    """The document lets an answer gain fields. Here a field that it lacks is a fault."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    more = {"additionalProperties": False} if "properties" in schema else {}
    return more | {name: closed(each) for name, each in schema.items()}


class Contract:
    def __init__(self, document):
        self.document = closed(document)
        self.operations = {
            (method.upper(), path): operation
            for path, methods in self.document["paths"].items()
            for method, operation in methods.items()
        }
        rules = [
            Rule(path.replace("{", "<").replace("}", ">"), methods=[method], endpoint=path)
            for method, path in self.operations
        ]
        self._paths = Map(rules).bind("")
        self.succeeded = {}  # for each operation, the path of a request that went well

    def _validate(self, value, schema):
        Draft202012Validator(schema | {"components": self.document["components"]}).validate(value)

    def check(self, method, url, sent, status, media_type, body):
        path = url.partition("?")[0]
        template = self._paths.match(path, method)[0]
        operation = self.operations[method, template]
        assert str(status) in operation["responses"], f"{method} {url} gave {status}: {body}"
        response = operation["responses"][str(status)]
        if "$ref" in response:
            response = self.document["components"]["responses"][response["$ref"].split("/")[-1]]
        assert media_type in response["content"], f"{method} {url} gave {media_type}"
        if media_type == "application/json":
            self._validate(json.loads(body), response["content"][media_type]["schema"])
        if status < 300:
            self.succeeded[method, template] = path
            taken = operation.get("requestBody", {}).get("content", {})
            if "application/json" in taken:
                self._validate(json.loads(sent), taken["application/json"]["schema"])


class CheckedApi(Api):
    """Every answer must be one that the document describes."""

    def __init__(self, broker, contract, login=None, headers=()):
        super().__init__(broker, login)
        self._contract = contract
        self._headers |= dict(headers)

    def request(self, method, path, body=None, root=V1):
        reply = super().request(method, path, body, root)
        media_type = reply.headers.get_content_type()
        self._contract.check(method, root + path, body, reply.status, media_type, reply.body)
        return reply

    def fetch(self, path, status=200, root=V1, **query):
        reply = self.request("GET", f"{path}?{urlencode(query)}", root=root)
        assert reply.status == status, reply
        return reply
