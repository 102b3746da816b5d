"""The JSON API. Sign-in, roles and error responses are in access.py and app.py."""

from typing import Any

from flask import Blueprint, Response, g, request
from flask.typing import ResponseReturnValue

from stompbroker.admin.api.values import SELECTION_FIELDS, Fields, body_fields, parameters, plain
from stompbroker.operations import Invalid, Operations
from stompbroker.operations.actions.limits import checked_cap
from stompbroker.operations.snapshots import Action

# A search may take this many seconds, since a program prefers a full page to asking again.
SEARCH_PATIENCE = 5.0


def create_api(operations: Operations) -> Blueprint:
    api = Blueprint("api", __name__, url_prefix="/api/v1")
    for add_routes in (_broker, _destinations, _clients, _messages, _actions):
        add_routes(api, operations)
    return api


def _broker(api: Blueprint, operations: Operations) -> None:
    @api.get("/overview")
    def overview() -> Any:
        return plain(operations.overview())

    @api.get("/history")
    def history() -> Any:
        return {"points": plain(operations.history())}

    @api.get("/warnings")
    def warnings() -> Any:
        return plain(operations.warnings(**parameters("queue")))


def _destinations(api: Blueprint, operations: Operations) -> None:
    @api.get("/queues")
    def queues() -> Any:
        return plain(operations.queues(**parameters("search", "sort", "topic")))

    @api.get("/queues/<name>")
    def queue(name: str) -> Any:
        detail = plain(operations.queue(name))
        return detail.pop("queue") | detail

    @api.get("/queues/<name>/history")
    def queue_history(name: str) -> Any:
        return {"points": plain(operations.queue_history(name))}

    @api.get("/topics")
    def topics() -> Any:
        return plain(operations.topics(**parameters("search", "sort")))

    @api.get("/topics/<name>")
    def topic(name: str) -> Any:
        return plain(operations.topic(name))


def _clients(api: Blueprint, operations: Operations) -> None:
    @api.get("/consumers")
    def consumers() -> Any:
        wanted = parameters("search", "sort", "queue", "topic", "connection")
        return plain(operations.consumers(**wanted))

    @api.get("/consumers/<identifier>")
    def consumer(identifier: str) -> Any:
        return plain(operations.consumer(identifier))

    @api.get("/consumers/<identifier>/messages")
    def held(identifier: str) -> Any:
        return plain(operations.held(identifier, **parameters()))

    @api.get("/connections")
    def connections() -> Any:
        return plain(operations.connections(**parameters("search", "sort")))

    @api.get("/connections/<identifier>")
    def connection(identifier: str) -> Any:
        return plain(operations.connection(identifier))


def _messages(api: Blueprint, operations: Operations) -> None:
    def key() -> str | None:
        return request.args.get("key") or None

    @api.get("/queues/<name>/messages")
    def messages(name: str) -> Any:
        wanted = parameters("selector", "state")
        return plain(operations.messages(name, **wanted, patience=SEARCH_PATIENCE))

    @api.get("/schedules")
    def schedules() -> Any:
        return plain(operations.schedules(**parameters("destination"), patience=SEARCH_PATIENCE))

    @api.get("/queues/<name>/messages/<identifier>")
    def message(name: str, identifier: str) -> Any:
        found = operations.message(name, identifier, key())
        return plain(found.message) | body_fields(found.body, found.cut) | {"cut": found.cut}

    @api.get("/queues/<name>/messages/<identifier>/body")
    def body(name: str, identifier: str) -> Response:
        # The sender's content-type is not used, because a browser might run such a body.
        return Response(
            operations.body(name, identifier, key()),
            mimetype="application/octet-stream",
            headers={"Content-Disposition": "attachment"},
        )

    @api.get("/queues/<name>/messages/<identifier>/why")
    def why(name: str, identifier: str) -> Any:
        return plain(operations.why(name, identifier, key()))


def _actions(api: Blueprint, operations: Operations) -> None:
    @api.post("/messages")
    def send() -> Any:
        given = Fields("destination", "headers", "body", "body_base64")
        if not (destination := given.get("destination", str)):
            raise Invalid("destination is missing")
        message_id = operations.send(destination, given.headers(), given.body(), g.actor)
        return {"id": message_id} if message_id else {"id": None, "duplicate": True}

    @api.post("/queues/<name>/<any(count, purge, move, retry):action>")
    def start(name: str, action: Action) -> ResponseReturnValue:
        given = Fields(*SELECTION_FIELDS, "wait", *(["to"] if action == "move" else []))
        wait = given.get("wait", bool) is not False
        job = operations.start(action, name, given.selection(), g.actor, given.get("to", str))
        if not wait:
            return plain(job), 202
        job = operations.job(job.id, wait=None)
        return plain(job), 200 if job.error is None else 409

    @api.get("/jobs")
    def jobs() -> Any:
        return plain(operations.jobs(**parameters()))

    @api.get("/jobs/<identifier>")
    def job(identifier: str) -> Any:
        return plain(operations.job(identifier))

    @api.post("/queues/<name>/<any(pause, resume):action>")
    def pause(name: str, action: str) -> Any:
        Fields()
        return plain(operations.set_paused(name, action == "pause", g.actor))

    @api.post("/queues/<name>/limit")
    def limit(name: str) -> Any:
        cap = checked_cap(Fields("max_prefetch").required("max_prefetch"))
        return plain(operations.limit(name, cap, g.actor))

    @api.post("/queues/<name>/delete")
    def delete(name: str) -> Any:
        Fields()
        return {"count": operations.delete_queue(name, g.actor)}

    @api.post("/schedules/<identifier>/cancel")
    def cancel(identifier: str) -> Any:
        Fields()
        return plain(operations.cancel_schedule(identifier, g.actor))

    @api.post("/connections/<identifier>/disconnect")
    def disconnect(identifier: str) -> Any:
        Fields()
        return {"count": operations.disconnect(identifier, g.actor)}
