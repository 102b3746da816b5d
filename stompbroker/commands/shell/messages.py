"""The commands that look at messages. None changes their delivery."""

import sys
from collections.abc import Iterable, Iterator

from stompbroker.commands.common import positive_number, print_lines, write
from stompbroker.commands.shell.api import MISUSED, NOT_FOUND, Api, Entry, Failure, route, text
from stompbroker.commands.shell.command import (
    Arguments,
    Command,
    Parser,
    add_optional,
    add_period,
    add_queue,
    add_queue_filter,
    add_selector,
)
from stompbroker.commands.shell.output import (
    Column,
    Table,
    figure,
    print_list,
    progress,
    report,
    words,
)
from stompbroker.phrases import moment, size

LISTED = 100
PREVIEW = 60


def _preview(body: str) -> str:
    return body if len(body) <= PREVIEW else f"{body[: PREVIEW - 3]}..."


_ID, _STATE = words("MESSAGE", "id"), words("STATE", "state")
_ARRIVED = words("ARRIVED", "enqueued_at", moment)
_CONTENT = figure("SIZE", "size", size), words("BODY", "preview", _preview)
_MESSAGES = (
    _ID,
    _STATE,
    _ARRIVED,
    words("DUE", "due", moment),
    words("HOLDER", "holder"),
    *_CONTENT,
)
_FOUND = (_ID, words("QUEUE", "queue"), _STATE, _ARRIVED, *_CONTENT)
_EVENTS = (
    words("WHEN", "at", moment),
    words("EVENT", "event"),
    words("QUEUE", "queue"),
    words("BY", "by"),
    Column("", lambda event: event["detail"] or ""),
)
_VERDICTS = (
    words("CONSUMER", "consumer"),
    words("PEER", "peer"),
    words("VERDICT", "verdict"),
    words("", "detail"),
)


def _add_limit(parser: Parser) -> None:
    amount = parser.add_mutually_exclusive_group()
    amount.add_argument(
        "--limit",
        type=positive_number,
        default=LISTED,
        metavar="N",
        help="list this many at most (default: %(default)s)",
    )
    amount.add_argument("--all", action="store_true", help="list them all")


def _most(arguments: Arguments) -> int | None:
    return None if arguments.all else int(arguments.limit)


def _add_state(parser: Parser) -> None:
    parser.add_argument("--state", choices=("ready", "in-flight", "delayed"))


def messages(api: Api, arguments: Arguments) -> None:
    path = route("queues", arguments.queue, "messages")
    pages = api.pages(path, _most(arguments), selector=arguments.selector, state=arguments.state)
    print_list(arguments, pages, _MESSAGES, "messages")


def _add_search(parser: Parser) -> None:
    parser.add_argument(
        "text", nargs="?", type=text, metavar="TEXT", help="in the body or in a header's value"
    )
    parser.add_argument("--state", type=text, help="live, archived, or one such as acknowledged")


def search(api: Api, arguments: Arguments) -> None:
    names = "text", "selector", "queue", "state", "since", "until"
    pages = api.pages("/search", _most(arguments), **{n: getattr(arguments, n) for n in names})
    print_list(arguments, _with_progress(iter(pages)), _FOUND, "messages")


def _with_progress(pages: Iterator[Entry]) -> Iterable[Entry]:
    """Progress shows while a search finds nothing, and is cleared before anything is printed."""
    page: Entry | None = {}
    while page is not None:
        with progress("%") as advance:
            while (page := next(pages, None)) and page["next"] and not page["items"]:
                advance(round(100 * page["progress"]), 100)
        if page is not None:
            yield page


def _add_show(parser: Parser) -> None:
    parser.add_argument("id", type=text, metavar="ID", help="its message-id")
    parser.add_argument("--raw", action="store_true", help="write only its body's exact bytes")


def show(api: Api, arguments: Arguments) -> None:
    if arguments.raw and arguments.json:
        raise Failure("give --raw or --json, not both", MISUSED)
    if arguments.raw:
        body = api.download(route("messages", arguments.id, "body"))
        if sys.stdout and sys.stdout.isatty():
            print_lines(body.decode(errors="backslashreplace").split("\n"))
        else:
            write(body)
        return
    found = api.get(route("messages", arguments.id, "timeline"))
    lines = [f"{name}: {value}" for name, value in found["headers"].items()]
    lines += ["", *(f"  {line}" for line in (found["body"] or "").splitlines())]
    if found["body"] is None or found["cut"]:
        lines.append(f"The body has {size(found['size'])}; --raw writes all of it.")
    lines += ["", *Table(_EVENTS).lines(found["items"]), ""]
    lines += [f"Now {copy['state']} in {copy['queue']}." for copy in found["copies"]]
    report(arguments, found, *lines)


def _add_why(parser: Parser) -> None:
    add_optional(
        parser, "id", type=text, metavar="ID", help="its message-id (default: the first waiting)"
    )


def why(api: Api, arguments: Arguments) -> None:
    if arguments.id and arguments.selector:
        raise Failure("give ID or --selector, not both", MISUSED)
    message = {"id": arguments.id} if arguments.id else _first_waiting(api, arguments)
    path = route("queues", arguments.queue, "messages", message["id"], "why")
    answer = api.get(path, key=message.get("key"))
    lines = [f"Message {message['id']} is {answer['state']}.", answer["summary"]]
    lines += [answer["advice"]] if answer["advice"] else []
    if verdicts := Table(_VERDICTS).lines(answer["consumers"]):
        lines += ["", *verdicts]
    report(arguments, answer, *lines)


def _first_waiting(api: Api, arguments: Arguments) -> Entry:
    path = route("queues", arguments.queue, "messages")
    for state in ("ready", None):
        if found := api.items(path, 1, state=state, selector=arguments.selector):
            return found[0]
    such = "such " if arguments.selector else ""
    raise Failure(f"there is no {such}message in queue '{arguments.queue}'", NOT_FOUND)


COMMANDS = {
    "messages": Command(messages, (add_queue, add_selector, _add_state, _add_limit)),
    "search": Command(
        search, (_add_search, add_selector, add_queue_filter, add_period, _add_limit)
    ),
    "show": Command(show, (_add_show,)),
    "why": Command(why, (add_queue, _add_why, add_selector)),
}
