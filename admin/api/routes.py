"""The JSON API. Sign-in, roles and error responses are in access.py and app.py."""

from typing import Annotated, Any, NotRequired, Required

from flask import Blueprint, Response, g, request
from flask.typing import ResponseReturnValue

from stompbroker.admin.api.description import BODY, DOWNLOAD, JOB, JOB_ENDS, PAGING, described
from stompbroker.admin.api.schemas import fields_of
from stompbroker.admin.api.transfer import add_transfer
from stompbroker.admin.api.values import SELECTION_FIELDS, Fields, body_fields, parameters, plain
from stompbroker.operations import Invalid, Operations
from stompbroker.operations.actions.limits import checked_cap
from stompbroker.operations.snapshots import (
    Action,
    BindingInfo,
    BrokerPoint,
    ConnectionInfo,
    ConsumerInfo,
    ExchangeInfo,
    HeldMessage,
    Job,
    Listing,
    MessageInfo,
    MessagePage,
    NamedQueueInfo,
    Overview,
    Point,
    PrefetchCap,
    QueueDetail,
    QueueInfo,
    ScheduleInfo,
    SchedulePage,
    State,
    TopicInfo,
    WarningInfo,
    Why,
)

# A search may take this many seconds, since a program prefers a full page to asking again.
SEARCH_PATIENCE = 5.0

_LIST = PAGING | {
    "search": Annotated[str, "Part of a name, selector, client address or user."],
    "sort": Annotated[str, "A field, after `-` for descending."],
}
_KEY = {"key": Annotated[str, "The message's `key`, which finds it without a scan."]}
_MOVE = JOB | {"to": Required[str]}


def create_api(operations: Operations) -> Blueprint:
    api = Blueprint("api", __name__, url_prefix="/api/v1")
    parts = _broker, _destinations, _exchanges, _clients, _messages, _actions, add_transfer
    for add_routes in parts:
        add_routes(api, operations)
    return api


def _broker(api: Blueprint, operations: Operations) -> None:
    @api.get("/overview")
    @described("Get the broker's totals.", Overview)
    def overview() -> Any:
        return plain(operations.overview())

    @api.get("/history")
    @described("Get the broker's last hour.", {"points": list[BrokerPoint]})
    def history() -> Any:
        return {"points": plain(operations.history())}

    @api.get("/warnings")
    @described(
        "List the warnings, gravest first.", Listing[WarningInfo], query=PAGING | {"queue": str}
    )
    def warnings() -> Any:
        return plain(operations.warnings(**parameters("queue")))


def _destinations(api: Blueprint, operations: Operations) -> None:
    @api.get("/queues")
    @described("List the queues of every kind.", Listing[QueueInfo], query=_LIST | {"topic": str})
    def queues() -> Any:
        return plain(operations.queues(**parameters("search", "sort", "topic")))

    @api.get("/queues/<name>")
    @described("Get a queue.", fields_of(QueueInfo) | fields_of(QueueDetail, without="queue"))
    def queue(name: str) -> Any:
        detail = plain(operations.queue(name))
        return detail.pop("queue") | detail

    @api.get("/queues/<name>/history")
    @described("Get a queue's last hour.", {"points": list[Point]})
    def queue_history(name: str) -> Any:
        return {"points": plain(operations.queue_history(name))}

    @api.get("/topics")
    @described("List the topics.", Listing[TopicInfo], query=_LIST)
    def topics() -> Any:
        return plain(operations.topics(**parameters("search", "sort")))

    @api.get("/topics/<name>")
    @described("Get a topic.", TopicInfo)
    def topic(name: str) -> Any:
        return plain(operations.topic(name))


def _exchanges(api: Blueprint, operations: Operations) -> None:
    @api.get("/exchanges")
    @described("List the exchanges.", Listing[ExchangeInfo], query=_LIST)
    def exchanges() -> Any:
        return plain(operations.exchanges(**parameters("search", "sort")))

    @api.get("/bindings")
    @described(
        "List the bindings.", Listing[BindingInfo], query=_LIST | {"exchange": str, "queue": str}
    )
    def bindings() -> Any:
        return plain(operations.bindings(**parameters("search", "sort", "exchange", "queue")))

    @api.get("/named-queues")
    @described("List the declared and the bound queues.", Listing[NamedQueueInfo], query=_LIST)
    def named_queues() -> Any:
        return plain(operations.named_queues(**parameters("search", "sort")))


def _clients(api: Blueprint, operations: Operations) -> None:
    @api.get("/consumers")
    @described(
        "List the consumers.",
        Listing[ConsumerInfo],
        query=_LIST | {"queue": str, "topic": str, "connection": str},
    )
    def consumers() -> Any:
        wanted = parameters("search", "sort", "queue", "topic", "connection")
        return plain(operations.consumers(**wanted))

    @api.get("/consumers/<identifier>")
    @described("Get a consumer.", ConsumerInfo)
    def consumer(identifier: str) -> Any:
        return plain(operations.consumer(identifier))

    @api.get("/consumers/<identifier>/messages")
    @described("List what a consumer holds, oldest first.", Listing[HeldMessage], query=PAGING)
    def held(identifier: str) -> Any:
        return plain(operations.held(identifier, **parameters()))

    @api.get("/connections")
    @described("List the connections.", Listing[ConnectionInfo], query=_LIST)
    def connections() -> Any:
        return plain(operations.connections(**parameters("search", "sort")))

    @api.get("/connections/<identifier>")
    @described("Get a connection.", ConnectionInfo)
    def connection(identifier: str) -> Any:
        return plain(operations.connection(identifier))


def _messages(api: Blueprint, operations: Operations) -> None:
    def key() -> str | None:
        return request.args.get("key") or None

    @api.get("/queues/<name>/messages")
    @described("Browse a queue.", MessagePage, query=PAGING | {"selector": str, "state": State})
    def messages(name: str) -> Any:
        wanted = parameters("selector", "state")
        return plain(operations.messages(name, **wanted, patience=SEARCH_PATIENCE))

    @api.get("/schedules")
    @described("List the schedules.", SchedulePage, query=PAGING | {"destination": str})
    def schedules() -> Any:
        return plain(operations.schedules(**parameters("destination"), patience=SEARCH_PATIENCE))

    @api.get("/queues/<name>/messages/<identifier>")
    @described("Get a message.", fields_of(MessageInfo) | BODY | {"cut": bool}, query=_KEY)
    def message(name: str, identifier: str) -> Any:
        found = operations.message(name, identifier, key())
        return plain(found.message) | body_fields(found.body, found.cut) | {"cut": found.cut}

    @api.get("/queues/<name>/messages/<identifier>/body")
    @described("Download a message's body.", DOWNLOAD, query=_KEY)
    def body(name: str, identifier: str) -> Response:
        # The sender's content-type is not used, because a browser might run such a body.
        return Response(
            operations.body(name, identifier, key()),
            mimetype="application/octet-stream",
            headers={"Content-Disposition": "attachment"},
        )

    @api.get("/queues/<name>/messages/<identifier>/why")
    @described("Say why a message waits.", Why, query=_KEY)
    def why(name: str, identifier: str) -> Any:
        return plain(operations.why(name, identifier, key()))


def _actions(api: Blueprint, operations: Operations) -> None:
    @api.post("/messages")
    @described(
        "Send a message.",
        {"id": str | None, "duplicate": NotRequired[bool]},
        body={"destination": Required[str], "headers": dict[str, str]} | BODY,
    )
    def send() -> Any:
        given = Fields("destination", "headers", "body", "body_base64")
        if not (destination := given.get("destination", str)):
            raise Invalid("destination is missing")
        message_id = operations.send(destination, given.headers(), given.body(), g.actor)
        return {"id": message_id} if message_id else {"id": None, "duplicate": True}

    @api.post("/queues/<name>/<any(count, purge, move, retry):action>")
    @described("Count waiting messages.", Job, body=JOB, also=JOB_ENDS, choice="count")
    @described("Delete waiting messages.", Job, body=JOB, also=JOB_ENDS, choice="purge")
    @described("Move waiting messages.", Job, body=_MOVE, also=JOB_ENDS, choice="move")
    @described("Send dead letters back.", Job, body=JOB, also=JOB_ENDS, choice="retry")
    def start(name: str, action: Action) -> ResponseReturnValue:
        given = Fields(*SELECTION_FIELDS, "wait", *(["to"] if action == "move" else []))
        wait = given.get("wait", bool) is not False
        job = operations.start(action, name, given.selection(), g.actor, given.get("to", str))
        if not wait:
            return plain(job), 202
        job = operations.job(job.id, wait=None)
        return plain(job), 200 if job.error is None else 409

    @api.get("/jobs")
    @described("List the running and the latest jobs.", Listing[Job], query=PAGING)
    def jobs() -> Any:
        return plain(operations.jobs(**parameters()))

    @api.get("/jobs/<identifier>")
    @described("Get a job's progress.", Job)
    def job(identifier: str) -> Any:
        return plain(operations.job(identifier))

    @api.post("/queues/<name>/<any(pause, resume):action>")
    @described("Pause a queue.", QueueInfo, choice="pause")
    @described("Resume a queue.", QueueInfo, choice="resume")
    def pause(name: str, action: str) -> Any:
        Fields()
        return plain(operations.set_paused(name, action == "pause", g.actor))

    @api.post("/queues/<name>/limit")
    @described(
        "Cap every consumer's prefetch.", QueueInfo, body={"max_prefetch": Required[PrefetchCap]}
    )
    def limit(name: str) -> Any:
        cap = checked_cap(Fields("max_prefetch").required("max_prefetch"))
        return plain(operations.limit(name, cap, g.actor))

    @api.post("/queues/<name>/delete")
    @described("Delete a queue and its messages.", {"count": int})
    def delete(name: str) -> Any:
        Fields()
        return {"count": operations.delete_queue(name, g.actor)}

    @api.post("/schedules/<identifier>/cancel")
    @described("Cancel a schedule.", ScheduleInfo)
    def cancel(identifier: str) -> Any:
        Fields()
        return plain(operations.cancel_schedule(identifier, g.actor))

    @api.post("/connections/<identifier>/disconnect")
    @described("Close a connection.", {"count": int})
    def disconnect(identifier: str) -> Any:
        Fields()
        return {"count": operations.disconnect(identifier, g.actor)}
