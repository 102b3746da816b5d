"""What the pages share: access to the broker's operations, rendering, and list parameters."""

from typing import Any

from flask import current_app, render_template, request, url_for

from stompbroker.operations import Operations

ROWS = 50


def operations() -> Operations:
    found: Operations = current_app.extensions["operations"]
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
    here, section = request.script_root + request.path, url_for(endpoint)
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
    "connection",
    "state",
    "destination",
)
