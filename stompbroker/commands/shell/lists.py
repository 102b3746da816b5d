"""The commands that list what a broker has."""

from collections.abc import Sequence

from stompbroker.commands.shell.api import Api, Entry, text
from stompbroker.commands.shell.command import Arguments, Command, Parser, add_queue_filter
from stompbroker.commands.shell.output import Column, figure, print_list, words
from stompbroker.phrases import duration, moment, rate

# The flags that are the API's parameters of the same name.
_FILTERS = ("search", "sort", "queue", "destination")


def _queue_note(queue: Entry) -> str:
    if queue["paused"]:
        return "paused"
    left = queue.get("drain_seconds")
    return f"drains in {duration(left)}" if left and left >= 1 else ""


def _rule(schedule: Entry) -> str:
    parts = [f"cron {schedule['cron']}"] if schedule["cron"] else []
    if repeat := schedule["repeat"]:
        parts.append(f"every {duration(schedule['period'] or 0)}")
        parts.append("for ever" if repeat < 0 else f"{repeat + 1:,} times")
    return ", ".join(parts) or "once"


QUEUE_NOTE = Column("", _queue_note, right=True)
QUEUE_COUNTS = (
    words("QUEUE", "name"),
    figure("READY", "ready"),
    figure("IN FLIGHT", "in_flight"),
    figure("DELAYED", "delayed"),
    figure("CONSUMERS", "consumers"),
)
QUEUES = (
    *QUEUE_COUNTS,
    figure("IN/S", "in_rate", rate),
    figure("OUT/S", "out_rate", rate),
    figure("OLDEST", "oldest_seconds", duration),
    QUEUE_NOTE,
)
_TOPICS = (
    words("TOPIC", "name"),
    figure("SUBSCRIBERS", "subscribers"),
    figure("QUEUES", "queues"),
    figure("SCHEDULED", "scheduled"),
    figure("IN/S", "in_rate", rate),
    figure("DROPPED", "dropped"),
)
_CONSUMERS = (
    words("CONSUMER", "id"),
    words("DESTINATION", "destination"),
    words("PEER", "peer"),
    figure("PREFETCH", "prefetch"),
    figure("HELD", "buffered"),
    figure("OLDEST", "oldest_unacked_seconds", duration),
    figure("OUT/S", "rate", rate),
    words("STATE", "state"),
    words("SELECTOR", "selector"),
)
_CONNECTIONS = (
    words("CONNECTION", "id"),
    words("PEER", "peer"),
    words("TRANSPORT", "transport"),
    words("USER", "user"),
    words("CLIENT ID", "client_id"),
    figure("SUBSCRIPTIONS", "subscriptions"),
    figure("HELD", "buffered"),
    figure("SENT", "sent"),
)
_SCHEDULES = (
    words("SCHEDULE", "id"),
    words("DESTINATION", "destination"),
    words("NEXT", "next", moment),
    figure("FIRED", "fired"),
    Column("RULE", _rule),
)
_JOBS = (
    words("JOB", "id"),
    words("STARTED", "started_at", moment),
    words("BY", "actor"),
    words("ACTION", "action"),
    words("QUEUE", "queue"),
    words("TO", "to"),
    figure("MESSAGES", "count"),
    words("STATE", "state"),
    Column("", lambda job: job["error"] or ""),
)


def _add_search(parser: Parser) -> None:
    parser.add_argument("--search", type=text, metavar="TEXT", help="part of a name or an address")
    parser.add_argument(
        "--sort", type=text, metavar="FIELD", help="a field of the JSON; --sort=-FIELD descends"
    )


def _add_destination(parser: Parser) -> None:
    parser.add_argument("--destination", type=text, help="only those of this queue or topic")


def _listing(name: str, columns: Sequence[Column]) -> Command:
    def act(api: Api, arguments: Arguments) -> None:
        query = {each: getattr(arguments, each, None) for each in _FILTERS}
        print_list(arguments, api.pages(f"/{name}", None, **query), columns, name)

    return Command(act)


COMMANDS = {
    name: _listing(name, columns)._replace(arguments=arguments)
    for name, columns, arguments in (
        ("queues", QUEUES, (_add_search,)),
        ("topics", _TOPICS, (_add_search,)),
        ("consumers", _CONSUMERS, (_add_search, add_queue_filter)),
        ("connections", _CONNECTIONS, (_add_search,)),
        ("schedules", _SCHEDULES, (_add_destination,)),
        ("jobs", _JOBS, ()),
    )
}
