"""The read-only pages: the broker, its destinations, messages and clients."""

import re
from collections import defaultdict
from functools import partial

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue

from stompbroker.admin import dead_letters
from stompbroker.admin.views import ROWS, operations, paging, query, render
from stompbroker.operations import Invalid
from stompbroker.operations.snapshots import QueueInfo, WarningInfo
from stompbroker.patterns import Pattern

pages = Blueprint("pages", __name__)


def _current_warnings() -> tuple[WarningInfo, ...]:
    return operations().warnings(limit=1000).items


def _warnings_by_consumer() -> dict[str | None, list[WarningInfo]]:
    found = defaultdict(list)
    for warning in _current_warnings():
        found[warning.consumer].append(warning)
    return found


@pages.get("/")
def overview() -> str:
    return render(
        "overview.html",
        warnings=operations().causes(**paging()),
        history=operations().history(),
        archive=operations().archive(),
        queues=operations().queues(sort="-trouble", limit=10),
    )


@pages.get("/queues")
def queues() -> str:
    wanted = query("name")
    listing = operations().queues(topic=request.args.get("topic"), **wanted)
    return render("inspect/queues.html", queues=listing, sort=wanted["sort"])


@pages.get("/queues/<name>")
def queue(name: str) -> str:
    detail = operations().queue(name)
    if detail.queue.kind == "pattern":
        return _pattern(detail.queue)
    return render(
        "inspect/queue.html",
        detail=detail,
        warnings=operations().warnings(queue=name, limit=ROWS),
        history=operations().queue_history(name),
        bindings=operations().bindings(queue=name, limit=20) if detail.queue.topic else None,
        consumers=operations().consumers(queue=name, sort="-buffered", limit=20),
        blamed=_warnings_by_consumer(),
    )


def _pattern(found: QueueInfo) -> str:
    # A search ignores letter case, and a pattern does not.
    pattern, near = Pattern(found.name), operations().queues(search=found.destination, limit=ROWS)
    return render(
        "inspect/pattern.html",
        queue=found,
        queues=[
            each for each in near.items if each.kind == "virtual" and pattern.matches(each.name)
        ],
        more=near.next is not None,
        consumers=operations().consumers(queue=found.name, sort="-buffered", limit=20),
        blamed=_warnings_by_consumer(),
    )


@pages.get("/topics")
def topics() -> str:
    wanted = query("name")
    return render("inspect/topics.html", topics=operations().topics(**wanted), sort=wanted["sort"])


@pages.get("/topics/<name>")
def topic(name: str) -> str:
    found = operations().topic(name)
    current = _current_warnings() if found.warnings else ()
    return render(
        "inspect/topic.html",
        topic=found,
        warnings=[warning for warning in current if warning.destination == found.destination],
        queues=operations().queues(topic=name, limit=20),
        consumers=operations().consumers(topic=name, limit=20),
        blamed=_warnings_by_consumer(),
    )


@pages.get("/exchanges")
def exchanges() -> str:
    wanted = query("name")
    listing = operations().exchanges(**wanted)
    return render("exchanges/exchanges.html", exchanges=listing, sort=wanted["sort"])


@pages.get("/exchanges/bindings")
def bindings() -> str:
    wanted = query("exchange")
    scope = {name: request.args.get(name) or None for name in ("exchange", "queue")}
    listing = operations().bindings(**{**scope, **wanted})
    return render("exchanges/bindings.html", bindings=listing, sort=wanted["sort"])


@pages.get("/exchanges/queues")
def named_queues() -> str:
    wanted = query("name")
    listing = operations().named_queues(**wanted)
    return render("exchanges/named_queues.html", queues=listing, sort=wanted["sort"])


@pages.get("/consumers")
def consumers() -> str:
    wanted = query("destination")
    scope = {name: request.args.get(name) for name in ("queue", "topic", "connection")}
    listing = operations().consumers(**{**scope, **wanted})
    return render(
        "inspect/consumers.html",
        consumers=listing,
        blamed=_warnings_by_consumer(),
        sort=wanted["sort"],
    )


@pages.get("/consumers/<identifier>")
def consumer(identifier: str) -> str:
    return render(
        "inspect/consumer.html",
        consumer=operations().consumer(identifier),
        blamed=_warnings_by_consumer(),
        held=operations().held(identifier, **paging()),
    )


@pages.get("/connections")
def connections() -> str:
    wanted = query("id")
    listing = operations().connections(**wanted)
    return render("inspect/connections.html", connections=listing, sort=wanted["sort"])


@pages.get("/connections/<identifier>")
def connection(identifier: str) -> str:
    return render(
        "inspect/connection.html",
        connection=operations().connection(identifier),
        consumers=operations().consumers(connection=identifier, limit=20),
        blamed=_warnings_by_consumer(),
    )


@pages.get("/queues/<name>/messages")
def messages(name: str) -> ResponseReturnValue:
    found = operations().queue(name).queue
    selector = request.args.get("selector", "").strip()
    state = request.args.get("state") or None
    shown = {"queue": found, "selector": selector, "state": state}
    search = partial(operations().messages, name, selector=selector, state=state)
    try:
        page = search(**paging())
    except Invalid as error:
        return render("messages.html", problem=str(error), **shown), 400
    causes = dead_letters.tally(page, search, selector) if found.holds_dead_letters else None
    return render("messages.html", page=page, causes=causes, **shown)


@pages.get("/queues/<name>/messages/<identifier>")
def message(name: str, identifier: str) -> str:
    detail = operations().message(name, identifier, request.args.get("key"))
    return render("message.html", name=name, message=detail.message, detail=detail)


@pages.get("/queues/<name>/messages/<identifier>/why")
def why(name: str, identifier: str) -> str:
    answer = operations().why(name, identifier, request.args.get("key"))
    return render("inspect/why.html", name=name, message=answer.message, why=answer)


@pages.get("/queues/<name>/messages/<identifier>/body")
def download(name: str, identifier: str) -> Response:
    """The sender's content-type is not used, because a browser might run such a body."""
    body = operations().body(name, identifier, request.args.get("key"))
    file_name = re.sub(r"[^A-Za-z0-9]+", "-", identifier)[:100]
    headers = {"Content-Disposition": f'attachment; filename="message-{file_name}.bin"'}
    return Response(body, mimetype="application/octet-stream", headers=headers)
