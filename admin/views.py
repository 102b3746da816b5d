"""What the pages share: access to the broker's operations, rendering, and list parameters."""

import re
from typing import Any

from flask import g, render_template, request, url_for

from stompbroker.admin.scope import node, scope
from stompbroker.operations import Operations

ROWS = 50
_HOST = re.compile(r"^/hosts/[^/]+")


def operations() -> Operations:
    """Those of the request's host."""
    if "operations" not in g:
        g.operations = node().operations(scope().host)
    found: Operations = g.operations
    return found


def render(template: str, **values: object) -> str:
    """Renders a page with the overview, from which every page shows the number of warnings."""
    overview = operations().overview()
    return render_template(template, overview=overview, **values)


def paging() -> dict[str, Any]:
    return {"after": request.args.get("after") or None, "limit": ROWS}


def query(default_sort: str) -> dict[str, Any]:
    sort = request.args.get("sort") or default_sort
    return {"search": request.args.get("search", ""), "sort": sort, **paging()}


def in_section(endpoint: str) -> bool:
    """Whether this page is the endpoint's, or one below it."""
    paths = request.path, url_for(endpoint).removeprefix(request.script_root)
    here, section = (_HOST.sub("", path) for path in paths)
    return here == section or here.startswith(f"{section}/")


def this_page(**changes: str | None) -> str:
    """The URL of this list with some of its parameters changed."""
    kept = {name: request.args.get(name) or None for name in _LIST_PARAMETERS}
    return url_for(request.endpoint or "", **{**kept, **(request.view_args or {}), **changes})


_LIST_PARAMETERS = (
    "search",
    "sort",
    "selector",
    "queue",
    "topic",
    "exchange",
    "connection",
    "state",
    "destination",
)
