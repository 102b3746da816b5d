"""The commands that change one thing."""

import json

from stompbroker.commands.common import positive_number
from stompbroker.commands.shell.api import Api, route, text
from stompbroker.commands.shell.command import (
    Arguments,
    Command,
    Parser,
    add_queue,
    add_yes,
    confirm,
    must_ask,
)
from stompbroker.commands.shell.output import report
from stompbroker.phrases import counted


def pause(api: Api, arguments: Arguments) -> None:
    queue = api.post(route("queues", arguments.queue, "pause"))
    report(arguments, queue, f"Paused {queue['name']}.")


def resume(api: Api, arguments: Arguments) -> None:
    queue = api.post(route("queues", arguments.queue, "resume"))
    report(arguments, queue, f"Resumed {queue['name']}.")


def _cap(given: str) -> int | str:
    return given if given in ("auto", "policy") else positive_number(given)


def _add_cap(parser: Parser) -> None:
    parser.add_argument(
        "cap", type=_cap, metavar="PREFETCH", help="a number, auto, or policy to go back to that"
    )


def limit(api: Api, arguments: Arguments) -> None:
    body = json.dumps({"max_prefetch": None if arguments.cap == "policy" else arguments.cap})
    queue = api.post_json(route("queues", arguments.queue, "limit"), body.encode())
    cap = queue["max_prefetch"]
    state = "is not capped" if cap is None else f"is capped at {cap}"
    report(arguments, queue, f"The prefetch on {queue['name']} {state}.")


def delete(api: Api, arguments: Arguments) -> None:
    name = arguments.queue
    if must_ask(arguments):
        queue = api.get(route("queues", name))
        count = queue["ready"] + queue["in_flight"] + queue["delayed"]
        confirm(f"Delete {name} with {counted(count, 'message')}?")
    answer = api.post(route("queues", name, "delete"))
    report(arguments, answer, f"Deleted {name} with {counted(answer['count'], 'message')}.")


def _add_id(parser: Parser) -> None:
    parser.add_argument("id", type=text, metavar="ID", help="as it is listed")


def cancel(api: Api, arguments: Arguments) -> None:
    if must_ask(arguments):
        confirm(f"End schedule {arguments.id} for good?")
    schedule = api.post(route("schedules", arguments.id, "cancel"))
    report(arguments, schedule, f"Ended schedule {schedule['id']} for {schedule['destination']}.")


def disconnect(api: Api, arguments: Arguments) -> None:
    chosen = arguments.id
    if "." in chosen:  # Warnings and verdicts name consumers, and only their ids have a dot.
        chosen = api.get(route("consumers", chosen))["connection"]
    if must_ask(arguments):
        connection = api.get(route("connections", chosen))
        held = counted(connection["buffered"], "message")
        confirm(f"Disconnect {connection['peer']}, which holds {held}?")
    answer = api.post(route("connections", chosen, "disconnect"))
    held = counted(answer["count"], "message")
    report(arguments, answer, f"Disconnected {chosen}, which held {held}.")


def reload(api: Api, arguments: Arguments) -> None:
    answer = api.post("/reload")
    lines = [f"Applied: {setting}" for setting in answer["applied"]]
    lines += [f"Needs a restart: {setting}" for setting in answer["needs_restart"]]
    warnings = [f"Warning: {warning}" for warning in answer["warnings"]]
    report(arguments, answer, *lines or ["Reloaded. No setting has changed."], *warnings)


COMMANDS = {
    "pause": Command(pause, (add_queue,)),
    "resume": Command(resume, (add_queue,)),
    "limit": Command(limit, (add_queue, _add_cap)),
    "delete": Command(delete, (add_queue, add_yes)),
    "cancel": Command(cancel, (_add_id, add_yes)),
    "disconnect": Command(disconnect, (_add_id, add_yes)),
    "reload": Command(reload),
}
