"""What the commands over the API have in common: arguments, asking first, and how they end."""

import argparse
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from stompbroker.commands.common import fail
from stompbroker.commands.shell.api import MISUSED, REFUSED, Api, Failure, add_api_arguments, text
from stompbroker.logs import printable

Parser = argparse.ArgumentParser
Arguments = argparse.Namespace

_ADDRESS = re.compile(r"/(queue|topic|durable|scheduled|remote-temp-queue)/(.+)", re.DOTALL)


class Command(NamedTuple):
    """`act` raises `Failure`, or returns an exit status if that is not 0."""

    act: Callable[[Api, Arguments], int | None]
    arguments: tuple[Callable[[Parser], object], ...] = ()

    def set_up(self, parser: Parser) -> None:
        for add in self.arguments:
            add(parser)
        parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
        add_api_arguments(parser)
        parser.set_defaults(run=self.run)

    def run(self, arguments: Arguments) -> int:
        try:
            api = Api(arguments)
            try:
                return self.act(api, arguments) or 0
            except (KeyError, TypeError, ValueError):
                raise api.stranger() from None
        except Failure as failure:
            fail(str(failure))
            return failure.status


def queue_name(given: str) -> str:
    """The API's name for a queue, from that or from its address."""
    if not (address := _ADDRESS.fullmatch(text(given))):
        return given
    return address[2] if address[1] == "queue" else f"{address[1]},{address[2]}"


def add_queue(parser: Parser) -> None:
    parser.add_argument("queue", type=queue_name, metavar="QUEUE", help="its name or address")


def add_optional(parser: Parser, name: str, **options: Any) -> None:
    """With nargs="?", argparse would refuse this argument where it follows a flag."""
    parser.add_argument(name, **options).required = False


def add_queue_filter(parser: Parser) -> None:
    parser.add_argument("--queue", type=queue_name, help="only those of this queue")


def add_selector(parser: Parser) -> None:
    parser.add_argument("--selector", type=text, help="only the messages that match")


def add_period(parser: Parser) -> None:
    parser.add_argument(
        "--since", type=text, metavar="TIME", help="epoch seconds, or like 2030-01-31T12:00:00Z"
    )
    parser.add_argument("--until", type=text, metavar="TIME", help="likewise")


def add_yes(parser: Parser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")


def must_ask(arguments: Arguments) -> bool:
    """Piped input is no answer: a loop that reads names would lose one, and might find a "y"."""
    if not arguments.yes and not (sys.stdin and sys.stdin.isatty()):
        raise Failure("there is no terminal to ask on, so nothing was done: give --yes", MISUSED)
    return not arguments.yes


def confirm(question: str) -> None:
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        raise Failure("nothing was done", REFUSED)
