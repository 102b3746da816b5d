"""The arguments and results of operations, as JSON. What JSON lacks is a list led by its tag."""

import base64
import json
import sys
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


def encode(value: object) -> bytes:
    return json.dumps(_tagged(value), separators=(",", ":")).encode()


def decode(data: bytes) -> Any:
    """Raises `ValueError` for what this version cannot build."""
    try:
        return _built(json.loads(data))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(error) from error


def _tagged(value: Any) -> object:
    kind = type(value)
    if isinstance(value, Enum):
        return ["enum", kind.__module__, kind.__name__, value.name]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return ["bytes", base64.b64encode(value).decode()]
    if names := _field_names(kind):
        values = {name: _tagged(getattr(value, name)) for name in names}
        return ["record", kind.__module__, kind.__name__, values]
    if hasattr(value, "items"):
        return ["dict", *([_tagged(key), _tagged(each)] for key, each in value.items())]
    if kind.__name__ in _COLLECTIONS:
        return [kind.__name__, *map(_tagged, value)]
    raise TypeError(f"a {kind.__name__} cannot be sent to another node")


def _built(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    tag, *rest = value
    if tag == "bytes":
        return base64.b64decode(rest[0])
    if tag == "dict":
        return {_built(key): _built(each) for key, each in rest}
    if tag == "enum":
        return _own_class(*rest[:2])[rest[2]]
    if tag == "record":
        # A node of a later version may send more fields.
        names = _field_names(kind := _own_class(*rest[:2]))
        if not names:
            raise TypeError(f"{kind.__name__} is not a record")
        return kind(**{name: _built(each) for name, each in rest[2].items() if name in names})
    return _COLLECTIONS[tag](map(_built, rest))


def _field_names(kind: type) -> tuple[str, ...]:
    if is_dataclass(kind):
        return tuple(each.name for each in fields(kind) if each.init)
    return tuple(getattr(kind, "_fields", ()))


def _own_class(module: str, name: str) -> Any:
    kind = getattr(sys.modules[module], name)
    if not (isinstance(kind, type) and kind.__module__.startswith("stompbroker.")):
        raise TypeError(f"{name} is not one of the broker's classes")
    return kind
