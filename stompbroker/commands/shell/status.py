"""`stompbroker status`: a broker's queues and warnings."""

from stompbroker.commands.shell.api import NO_ANSWER, Api, Entry, Failure
from stompbroker.commands.shell.command import Arguments, Command
from stompbroker.commands.shell.lists import QUEUE_COUNTS, QUEUE_NOTE
from stompbroker.commands.shell.output import Table, report
from stompbroker.phrases import counted

WARNED = 1


def status(api: Api, arguments: Arguments) -> int:
    try:
        queues, warnings = api.items("/queues"), api.items("/warnings")
        answer = {"queues": queues, "warnings": warnings}
        if arguments.json:
            answer["overview"] = api.get("/overview")
    except Failure as failure:
        # Here 1 means a warning, so no refusal may end in it.
        raise Failure(str(failure), NO_ANSWER) from None
    table = Table((*QUEUE_COUNTS, QUEUE_NOTE)).lines(queues) or ["No queues."]
    report(arguments, answer, *table, "", *_warnings(warnings))
    return WARNED if warnings else 0


def _warnings(warnings: list[Entry]) -> list[str]:
    lines = []
    cause: Entry = {}
    for warning in warnings:
        # An older broker's warnings have no such field.
        if warning.get("part_of"):
            if warning["destination"] == cause.get("destination"):
                lines.append(f"  Also {warning['kind']}: {warning['summary']}")
            continue
        cause = warning
        place = "" if warning["destination"] is None else f" on {warning['destination']}"
        lines.append(f"WARNING {warning['kind']}{place}")
        lines += [f"  {warning['summary']}", f"  {warning['advice']}"]
        if others := warning.get("wildcard_queues", 1) - 1:
            lines.append(f"  Also in {counted(others, 'other queue')} of {warning['wildcard']}.")
    return lines or ["No warnings."]


COMMANDS = {"status": Command(status)}
