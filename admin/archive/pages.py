"""The search page, and a message's timeline."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from flask import Blueprint, Response, request, url_for
from flask.typing import ResponseReturnValue
from markupsafe import Markup

from stompbroker.admin.archive import query
from stompbroker.admin.views import operations, paging, render
from stompbroker.logs import printable
from stompbroker.operations import Invalid
from stompbroker.operations.archive.snapshots import Filter, Timeline, TimelineEvent

archive_pages = Blueprint("archive", __name__)

# The page shows what has been found after this many seconds, and its script asks for more.
PATIENCE = 0.3


def filter_in_form() -> Filter:
    """`q` is what was typed into a search box."""
    wanted, typed = query.filter_in_query(), request.args.get("q", "").strip()
    if query.is_selector(typed):
        return replace(wanted, selector=typed)
    return replace(wanted, text=typed) if typed else wanted


@archive_pages.app_template_global()
def search_url(endpoint: str = "archive.search", **changes: str | None) -> str:
    """This search, with some of its parameters changed."""
    kept: dict[str, Any] = {name: request.args.get(name) or None for name in query.PARAMETERS}
    return url_for(endpoint, **{**kept, **changes})


@archive_pages.get("/search")
def search() -> ResponseReturnValue:
    given = request.args
    typed = given.get("q", "").strip() or given.get("text") or given.get("selector", "")
    shown = {"typed": typed, "archive": operations().archive()}
    try:
        wanted = filter_in_form()
        page = operations().search(wanted, **paging(), patience=PATIENCE)
    except Invalid as error:
        return render("archive/search.html", problem=str(error), wanted=Filter(), **shown), 400
    fault = query.selector_fault(typed) if given.get("q") else None
    return render("archive/search.html", page=page, wanted=wanted, fault=fault, **shown)


@archive_pages.get("/messages/<identifier>/timeline")
def timeline(identifier: str) -> str:
    found = operations().timeline(identifier)
    return render("archive/timeline.html", timeline=found, steps=_steps(found))


def _steps(found: Timeline) -> list[tuple[TimelineEvent, list[str]]]:
    """Each copy has the send among its events. The page shows it once, with all their queues."""
    sends = [each for each in found.items if each.event == "sent"]
    steps = [
        (send, [each.queue for each in alike])
        for send, alike in groupby(sends, lambda each: replace(each, queue=""))
    ]
    steps += [(each, [each.queue]) for each in found.items if each.event != "sent"]
    return sorted(steps, key=lambda step: step[0].at)


@archive_pages.get("/messages/<identifier>/body")
def download(identifier: str) -> Response:
    """The sender's content-type is not used, because a browser might run such a body."""
    body = operations().body_anywhere(identifier)
    file_name = re.sub(r"[^A-Za-z0-9]+", "-", identifier)[:100]
    headers = {"Content-Disposition": f'attachment; filename="message-{file_name}.bin"'}
    return Response(body, mimetype="application/octet-stream", headers=headers)


@archive_pages.app_template_filter()
def iso_time(epoch: float | None, unit: str = "seconds") -> str:
    """In UTC, as a `datetime-local` field takes it."""
    try:
        moment = datetime.fromtimestamp(epoch, UTC) if epoch is not None else None
    except (OverflowError, ValueError, OSError):
        return ""
    return moment.replace(tzinfo=None).isoformat(timespec=unit) if moment else ""


@archive_pages.app_template_filter()
def marked(text: str, sought: str) -> Markup:
    """HTML, with what was sought marked wherever it stands."""
    pieces = re.split(f"({re.escape(sought)})", text, flags=re.I | re.A) if sought else [text]
    return Markup().join(
        Markup("<mark>{}</mark>").format(printable(piece)) if place % 2 else printable(piece)
        for place, piece in enumerate(pieces)
    )


@archive_pages.app_template_filter()
def named_ids(detail: str) -> tuple[str, str, str]:
    """The words of a replay's detail before the other message's id, that id, and the rest."""
    before, _, rest = detail.partition(" ")
    other, _, after = rest.partition(" ")
    return before, other, after
