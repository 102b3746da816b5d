"""JSON Schemas for the types that `values.plain` turns into JSON."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

Schema = dict[str, Any]
# A type, or for an object that has no class, a dict from each field's name to its shape.
# A list of one such dict is an array of those objects.
Shape = object

_SIMPLE: dict[Shape, str] = {
    str: "string",
    bytes: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}


def fields_of(snapshot: Any, without: str = "") -> dict[str, Shape]:
    hints = get_type_hints(snapshot, include_extras=True)
    return {each.name: hints[each.name] for each in fields(snapshot) if each.name != without}


class Schemas:
    """Each dataclass is described once, in `named`, and referred to from then on."""

    def __init__(self) -> None:
        self.named: dict[str, Schema] = {}
        self._classes: dict[str, Shape] = {}

    def of(self, shape: Any, item: Shape = None) -> Schema:
        """`item` is what a generic class's type variable stands for."""
        if isinstance(shape, dict):
            return self._object(shape, item)
        if isinstance(shape, list):
            return {"type": "array", "items": self.of(shape[0], item)}
        origin, arguments = get_origin(shape), get_args(shape)
        if isinstance(shape, TypeVar):
            return self.of(item)
        if is_dataclass(origin or shape):
            return self._reference(shape)
        if origin is Annotated:
            return self.of(arguments[0], item) | {"description": arguments[1]}
        if origin in (Required, NotRequired):
            return self.of(arguments[0], item)
        if origin in (Union, UnionType):
            return {"anyOf": [self.of(each, item) for each in arguments]}
        if origin is Literal:
            return self.of(type(arguments[0])) | {"enum": list(arguments)}
        if origin is list or (origin is tuple and arguments[-1] is ...):
            return {"type": "array", "items": self.of(arguments[0], item)}
        if origin is tuple:
            return {"type": "array", "prefixItems": [self.of(each, item) for each in arguments]}
        if origin in (Mapping, dict):
            return {"type": "object", "additionalProperties": self.of(arguments[1], item)}
        if shape is object:
            return {}
        if shape not in _SIMPLE:
            raise TypeError(f"{shape!r} has no JSON Schema; add its kind to {__name__}")
        return {"type": _SIMPLE[shape]}

    def of_request(self, body: Mapping[str, Shape]) -> Schema:
        """A request's fields are optional, and no others are taken."""
        required = [name for name, shape in body.items() if get_origin(shape) is Required]
        return self.of(body) | {"required": required, "additionalProperties": False}

    def _object(self, shapes: Mapping[str, Shape], item: Shape) -> Schema:
        """An answer may gain fields in a later release, so others are not ruled out."""
        return {
            "type": "object",
            "properties": {name: self.of(shape, item) for name, shape in shapes.items()},
            "required": [name for name in shapes if get_origin(shapes[name]) is not NotRequired],
        }

    def _reference(self, shape: Any) -> Schema:
        snapshot, arguments = get_origin(shape) or shape, get_args(shape)
        name = "".join(each.__name__ for each in (*arguments, snapshot))
        if self._classes.setdefault(name, shape) != shape:
            raise TypeError(f"two classes in the API are named {name}")
        if name not in self.named:
            self.named[name] = {}
            self.named[name] = self._object(fields_of(snapshot), next(iter(arguments), None))
        return {"$ref": f"#/components/schemas/{name}"}
