"""`stompbroker export`: one page in memory at a time, asked for when the last has been written."""

import json
import sys
from contextlib import nullcontext

from stompbroker.commands.common import write
from stompbroker.commands.shell.api import NO_ANSWER, Api, Failure, route
from stompbroker.commands.shell.command import Arguments, Command, add_queue, add_selector
from stompbroker.commands.shell.output import progress
from stompbroker.phrases import counted

# Its output is ASCII, which no terminal acts on and no shell's redirection can garble.
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def export(api: Api, arguments: Arguments) -> None:
    count = 0
    pages = api.pages(route("queues", arguments.queue, "export"), selector=arguments.selector)
    # Progress would be drawn among the messages.
    on_terminal = sys.stdout and sys.stdout.isatty()
    try:
        with nullcontext() if on_terminal else progress() as advance:
            for page in pages:
                if page["items"]:
                    write("\n".join(map(_encode, page["items"])).encode(), b"\n")
                count += len(page["items"])
                if advance is not None:
                    advance(count, None if arguments.selector else page["total"])
    except Failure as failure:
        if not count:
            raise
        written = counted(count, "message")
        raise Failure(f"{failure}; the export is cut short after {written}", NO_ANSWER) from None


COMMANDS = {"export": Command(export, (add_queue, add_selector))}
