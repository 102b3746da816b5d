"""`stompbroker describe`: what the console's page of a queue shows."""

import json

from stompbroker.commands.shell.api import Api, Entry, route
from stompbroker.commands.shell.command import Arguments, Command, add_queue
from stompbroker.commands.shell.lists import QUEUES
from stompbroker.commands.shell.output import Column, Table, figure, report, words
from stompbroker.phrases import counted


def _so_far(count: int, entry: Entry) -> str:
    """The broker counts in the background."""
    return f"{count:,}{'' if entry['complete'] else '+'}"


_SELECTORS = (
    words("SELECTOR", "selector"),
    figure("CONSUMERS", "consumers"),
    Column("MATCHES", lambda entry: _so_far(entry["matches"], entry), right=True),
    figure("DELIVERED", "delivered"),
)
_COUNTERS = ("enqueued", "acknowledged", "expired", "dead_lettered", "refused", "dropped")


def describe(api: Api, arguments: Arguments) -> None:
    queue = api.get(route("queues", arguments.queue))
    counters = ", ".join(f"{queue[name]:,} {name.replace('_', '-')}" for name in _COUNTERS)
    lines = [*Table(QUEUES).lines([queue]), "", f"Since the broker's start: {counters}."]
    if (unmatched := queue["unmatched"]) and unmatched["count"]:
        more = "" if unmatched["complete"] else "at least "
        lines.append(f"No consumer selects {more}{counted(unmatched['count'], 'ready message')}.")
    if selectors := Table(_SELECTORS).lines(queue["selectors"]):
        lines += ["", *selectors]
    lines += ["", "Policy, with times in seconds and sizes in bytes:"]
    lines += [
        f"  {name} = {value if isinstance(value, str) else json.dumps(value)}"
        for name, value in queue["policy"].items()
        if value is not None
    ]
    report(arguments, queue, *lines)


COMMANDS = {"describe": Command(describe, (add_queue,))}
