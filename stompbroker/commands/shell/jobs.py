"""The commands that change many messages. What a person confirms is exactly what was counted."""

import time
from functools import partial

from stompbroker.commands.common import fail
from stompbroker.commands.shell.api import (
    MISUSED,
    NO_ANSWER,
    NOT_FOUND,
    REFUSED,
    Api,
    Entry,
    Failure,
    route,
    text,
)
from stompbroker.commands.shell.command import (
    Arguments,
    Command,
    Parser,
    add_period,
    add_queue,
    add_queue_filter,
    add_yes,
    confirm,
    must_ask,
    queue_name,
)
from stompbroker.commands.shell.output import progress, report
from stompbroker.phrases import counted

FIRST_POLL, SLOWEST_POLL = 0.01, 0.25

_WORDS = {
    "purge": ("Delete", "Deleted"),
    "move": ("Move", "Moved"),
    "retry": ("Retry", "Retried"),
    "replay": ("Replay", "Replayed"),
    "erase": ("Erase", "Erased"),
}
_ARCHIVE_FILTERS = ("text", "state", "since", "until")


def _add_choice(parser: Parser, required: bool = True) -> None:
    choice = parser.add_mutually_exclusive_group(required=required)
    choice.add_argument("--all", action="store_true", help="every message")
    choice.add_argument("--selector", type=text, help="the messages that match")
    choice.add_argument(
        "--id", dest="ids", action="append", type=text, help="this message; may be repeated"
    )
    add_yes(parser)


def _add_archive_choice(parser: Parser) -> None:
    _add_choice(parser, required=False)
    parser.add_argument("--text", type=text, help="only with this in the body or a header's value")
    parser.add_argument("--state", type=text, help="only those that ended so, such as expired")
    add_period(parser)


def _add_target(parser: Parser, required: bool) -> None:
    default = "" if required else " (default: the same queue)"
    parser.add_argument(
        "--to", type=queue_name, required=required, metavar="QUEUE", help=f"where they go{default}"
    )


def _choice(arguments: Arguments) -> Entry:
    names = "all", "selector", "ids", *_ARCHIVE_FILTERS
    choice = {name: value for name in names if (value := getattr(arguments, name, None))}
    if not choice:
        flags = "--all, --selector, --id, --text, --state, --since or --until"
        raise Failure(f"say which messages: give {flags}", MISUSED)
    return choice


def _change(action: str, api: Api, arguments: Arguments) -> None:
    choice, queue, to = _choice(arguments), arguments.queue, getattr(arguments, "to", None)
    archived = action in ("replay", "erase")
    verb, past = _WORDS[action]
    noun = "archived message" if archived else "message"
    place = f"of {queue}" if queue else "of all queues"
    place += f" to {to}" if to else ""
    if must_ask(arguments):
        if archived:
            count = _run(api, "/archive/count", queue=queue, **choice)
        else:
            count = _run(api, route("queues", queue, "count"), **choice)
        _check(count)
        if count["count"]:
            confirm(f"{verb} {counted(count['count'], noun)} {place}{_newness(api, to)}?")
        choice["as_of"] = count["as_of"]
    if action == "erase":
        job = _run(api, "/archive/erase", queue=queue, **choice)
    else:
        job = _run(api, route("queues", queue, action), to=to, **choice)
    report(arguments, job, f"{past} {counted(job['count'], noun)} {place}.", *_shortfall(job))
    _check(job)
    if arguments.ids and not (job["count"] or job["skipped"]):
        kind = noun if archived else "waiting message"
        raise Failure(f"no {kind} has such an id", NOT_FOUND)


def _newness(api: Api, target: str | None) -> str:
    """A misspelt target would become a new queue."""
    if target is None or any(q["name"] == target for q in api.items("/queues", search=target)):
        return ""
    return ", which is a new queue"


def _shortfall(job: Entry) -> list[str]:
    lines = []
    if job["skipped"]:
        cause = "with no queue to return to"
        cause = f"that are no dead letters, or {cause}" if job["action"] == "retry" else cause
        lines.append(f"Skipped {job['skipped']:,} {cause}.")
    missing = (job["expected"] or 0) - job["count"] - job["skipped"]
    if missing > 0 and job["error"] is None:
        lines.append(f"Left {missing:,} that had been delivered or had gone since the count.")
    return lines


def _check(job: Entry) -> None:
    if job["error"] is not None:
        raise Failure(f"the {job['action']} could not finish: {job['error']}", REFUSED)


def _run(api: Api, path: str, **fields: object) -> Entry:
    job: Entry = api.post(path, **fields, wait=False)
    pause = FIRST_POLL
    try:
        with progress() as advance:
            while job["state"] == "running":
                advance(round(job["progress"] * job["total"]), job["total"])
                time.sleep(pause)
                pause = min(2 * pause, SLOWEST_POLL)
                job = api.get(route("jobs", job["id"]))
    except KeyboardInterrupt:
        if job["action"] != "count":
            fail(f"the {job['action']} goes on in the broker, as job {job['id']}")
        raise
    except Failure as failure:
        done = f"the {job['action']} had done at least {counted(job['count'], 'message')}"
        raise Failure(f"{failure}; {done}", NO_ANSWER) from None
    return job


COMMANDS = {
    action: Command(partial(_change, action), arguments)
    for action, arguments in (
        ("purge", (add_queue, _add_choice)),
        ("move", (add_queue, partial(_add_target, required=True), _add_choice)),
        ("retry", (add_queue, _add_choice)),
        ("replay", (add_queue, partial(_add_target, required=False), _add_archive_choice)),
        ("erase", (add_queue_filter, _add_archive_choice)),
    )
}
