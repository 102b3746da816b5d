"""The `stompbroker` command. Each subcommand is a module in `commands`, imported only when run."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from stompbroker import __version__

COMMANDS = {
    "serve": "run the broker and its console",
    "send": "send messages",
    "receive": "receive messages and print them",
    "status": "print queues and warnings; exit 1 while a warning stands",
    "check-config": "check the settings without serving",
    "hash-password": "make a password_hash for a [user:NAME] section",
    "backup": "copy the store to a file, while it is being served",
    "copy-store": "copy a store between SQLite and PostgreSQL",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="stompbroker", description="A STOMP message broker.")
    parser.add_argument("--version", action="version", version=f"stompbroker {__version__}")
    subcommands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subcommand = subcommands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(f"stompbroker.commands.{name.replace('-', '_')}")
            module.add_arguments(subcommand)
            subcommand.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    try:
        return int(arguments.run(arguments))
    except KeyboardInterrupt:
        return 130
