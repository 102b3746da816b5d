"""The API's routes for search, timelines and the archive."""

from typing import Annotated, Any

from flask import Blueprint, Response, g
from flask.typing import ResponseReturnValue

from stompbroker.admin.api.description import BODY, DOWNLOAD, JOB, JOB_ENDS, PAGING, described
from stompbroker.admin.api.routes import SEARCH_PATIENCE
from stompbroker.admin.api.schemas import fields_of
from stompbroker.admin.api.values import Fields, body_fields, parameters, plain
from stompbroker.admin.archive.query import epoch_seconds, filter_in_query
from stompbroker.admin.views import operations
from stompbroker.operations import Invalid
from stompbroker.operations.archive.jobs import Change
from stompbroker.operations.archive.snapshots import (
    ArchiveInfo,
    ArchiveSelection,
    Filter,
    SearchPage,
    Timeline,
)
from stompbroker.operations.snapshots import Job

archive_api = Blueprint("archive_api", __name__, url_prefix="/api/v1")

_CHOICE = ("selector", "ids", "keys", "all", "text", "state", "since", "until", "wait")
_TIME = Annotated[float | str, "Epoch seconds, or ISO 8601."]
_FILTER = {"text": str, "selector": str, "state": str, "since": _TIME, "until": _TIME}
_QUEUE = {"queue": str}
_COUNT = {name: (JOB | _FILTER)[name] for name in _CHOICE}


@archive_api.get("/search")
@described("Search live and archived messages.", SearchPage, query=PAGING | _FILTER | _QUEUE)
def search() -> Any:
    return plain(operations().search(filter_in_query(), **parameters(), patience=SEARCH_PATIENCE))


@archive_api.get("/messages/<identifier>/timeline")
@described("Say what happened to a message.", fields_of(Timeline) | BODY)
def timeline(identifier: str) -> Any:
    found = operations().timeline(identifier)
    return plain(found) | body_fields(found.body, found.cut)


@archive_api.get("/messages/<identifier>/body")
@described("Download a live or archived message's body.", DOWNLOAD)
def body(identifier: str) -> Response:
    # The sender's content-type is not used, because a browser might run such a body.
    return Response(
        operations().body_anywhere(identifier),
        mimetype="application/octet-stream",
        headers={"Content-Disposition": "attachment"},
    )


@archive_api.get("/archive")
@described("Get the archive's size and reach.", ArchiveInfo)
def archive() -> Any:
    return plain(operations().archive())


@archive_api.post("/archive/count")
@described("Count archived messages.", Job, body=_COUNT | _QUEUE, also=JOB_ENDS)
def count() -> ResponseReturnValue:
    given = Fields(*_CHOICE, "queue")
    wait = given.get("wait", bool)
    return _report(operations().count_archived(_selection(given), g.actor), wait)


@archive_api.post("/archive/erase")
@described("Erase archived messages.", Job, body=JOB | _FILTER | _QUEUE, also=JOB_ENDS)
def erase() -> ResponseReturnValue:
    given = Fields(*_CHOICE, "queue", "as_of")
    return _start("erase", given, _selection(given))


@archive_api.post("/queues/<name>/replay")
@described("Send archived messages again.", Job, body=JOB | _FILTER | {"to": str}, also=JOB_ENDS)
def replay(name: str) -> ResponseReturnValue:
    given = Fields(*_CHOICE, "to", "as_of")
    return _start("replay", given, _selection(given, name))


def _selection(given: Fields, queue: str | None = None) -> ArchiveSelection:
    texts = {name: given.get(name, str) for name in ("text", "selector", "state", "queue")}
    for name, text in texts.items():
        # An unset variable in a script must not widen an erasure.
        if text is not None and not text.strip():
            raise Invalid(f"{name} is empty")
    wanted = Filter(
        text=texts["text"] or "",
        selector=texts["selector"] or "",
        queue=queue or texts["queue"] or "",
        state=texts["state"] or "",
        since=_time(given, "since"),
        until=_time(given, "until"),
    )
    named = given.selection()
    return ArchiveSelection(wanted, named.all, named.ids, named.keys)


def _time(given: Fields, name: str) -> float | None:
    if (value := given.get(name, object)) == "":
        raise Invalid(f"{name} is empty")
    return epoch_seconds(name, value)


def _start(change: Change, given: Fields, selection: ArchiveSelection) -> ResponseReturnValue:
    to, as_of, wait = given.get("to", str), given.get("as_of", str), given.get("wait", bool)
    if as_of is None:
        return _report(operations().change_archived(change, selection, g.actor, to), wait)
    return _report(operations().confirm_archived(as_of, change, g.actor, to, selection), wait)


def _report(job: Job, wait: bool | None) -> ResponseReturnValue:
    if wait is False:
        return plain(job), 202
    if job.state == "running":
        job = operations().job(job.id, wait=None)
    return plain(job), 200 if job.error is None else 409
