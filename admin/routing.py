"""Names in URLs. A name may hold any character, and is always one segment of the path.

WSGI hands over a decoded path, in which a slash within a name looks like any other. So hosting.py
leaves `/`, `%` and `;` encoded within each segment, and the route's converter decodes them.
"""

import re
from urllib.parse import quote, unquote, unquote_to_bytes

from flask import request
from werkzeug.routing import BaseConverter

_ENCODED = re.compile(rb"%(?:[0-9A-Fa-f]{2})?")
# Browsers resolve "." and ".." even when percent-encoded, so these names get a ";" after them.
_DOTS = {".": ".;", "..": "..;"}
_UNDOTTED = {spelling: name for name, spelling in _DOTS.items()}


def path_segments(raw_path: bytes) -> list[bytes]:
    """The segments of a request's path, as they go into PATH_INFO."""
    return [_ENCODED.sub(_decode, segment) for segment in raw_path[1:].split(b"/")]


def _decode(found: re.Match[bytes]) -> bytes:
    byte = unquote_to_bytes(found[0])
    return b"%%%02X" % byte[0] if byte in b"/%;" else byte


class NameConverter(BaseConverter):
    def to_python(self, value: str) -> str:
        return _UNDOTTED.get(value) or unquote(value)

    def to_url(self, value: object) -> str:
        return _DOTS.get(str(value)) or quote(str(value), safe="")


def own_url() -> str:
    """The path and query that were asked for."""
    path = quote(request.script_root + request.path, safe="/%;")
    query = quote(request.query_string, safe="%&=+")
    return f"{path}?{query}" if query else path


def front_page() -> str:
    return f"{request.script_root}/"


def local_url(wanted: str | None) -> str:
    """`wanted` if a browser can only take it for a path of ours, or else the front page."""
    if not wanted or not wanted.startswith(front_page()) or wanted.startswith("//"):
        return front_page()
    plain = wanted.isascii() and wanted.isprintable() and "\\" not in wanted
    return wanted if plain else front_page()


def came_from() -> str:
    """The page of ours that led to this request, or else the front page."""
    host, slash, rest = (request.referrer or "").partition("://")[2].partition("/")
    return local_url(slash + rest if host == request.host else None)
