"""The `stompbroker` command. A subcommand's module is imported only when it is run."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence

from stompbroker import __version__
from stompbroker.extensions import BUILD

# Each is a module in `commands`.
COMMANDS = {
    "serve": "run the broker and its console",
    "send": "send messages",
    "receive": "receive messages and print them",
    "shovel": "move messages from one STOMP broker to another",
    "check-config": "check the settings without serving",
    "hash-password": "make a password_hash for a [user:NAME] section",
    "backup": "copy the store to a file, while it is being served",
    "copy-store": "copy a store between SQLite and PostgreSQL",
}
# The commands over the API, by their module in `commands.shell`.
SHELL_COMMANDS = {
    "status": {"status": "print queues and warnings; exit 1 while a warning stands"},
    "lists": {
        "queues": "list queues",
        "topics": "list topics",
        "consumers": "list consumers",
        "connections": "list connections",
        "schedules": "list schedules",
        "jobs": "list the running and the latest purges, moves, retries, replays and erasures",
    },
    "describing": {"describe": "print a queue's counts, policy and selectors"},
    "messages": {
        "messages": "list a queue's messages, without consuming them",
        "search": "find live and archived messages in all queues",
        "show": "print a message and what has happened to it",
        "why": "say why a message waits",
    },
    "jobs": {
        "purge": "delete waiting messages",
        "move": "move waiting messages to another queue",
        "retry": "send dead letters back to where they failed",
        "replay": "send archived messages again",
        "erase": "delete archived messages",
    },
    "actions": {
        "pause": "stop a queue's deliveries",
        "resume": "start a paused queue's deliveries again",
        "limit": "cap the prefetch of a queue's consumers",
        "delete": "delete a queue with its messages",
        "cancel": "end a schedule",
        "disconnect": "close a client's connection",
        "reload": "have the broker read its settings and certificates again",
    },
    "hosts": {
        "hosts": "list virtual hosts, and the node that serves each",
        "nodes": "list the live nodes of the cluster",
        "move-host": "have another node serve a virtual host",
    },
    "exporting": {"export": "write a queue's messages as JSON Lines, without consuming them"},
    "importing": {"import": "add the messages of a JSON Lines file to a queue"},
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["serve"]:
        # A reload that is asked for while the broker starts must wait, and not end the process.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    try:
        arguments = _parser(words[0] if words else None).parse_args(words)
        return int(arguments.run(arguments))
    except KeyboardInterrupt:
        return 130


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="stompbroker", description="A STOMP message broker.")
    version = f"stompbroker {__version__} ({BUILD})"
    parser.add_argument("--version", action="version", version=version)
    subcommands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subcommand = subcommands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            module = importlib.import_module(f"stompbroker.commands.{name.replace('-', '_')}")
            module.add_arguments(subcommand)
            subcommand.set_defaults(run=module.run)
    for group, summaries in SHELL_COMMANDS.items():
        for name, summary in summaries.items():
            subcommand = subcommands.add_parser(name, help=summary, description=summary)
            if name == chosen:
                module = importlib.import_module(f"stompbroker.commands.shell.{group}")
                module.COMMANDS[name].set_up(subcommand)
    return parser
