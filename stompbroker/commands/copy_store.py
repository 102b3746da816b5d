"""`stompbroker copy-store FROM TO`: move to another database, with the broker stopped."""

import argparse

from tqdm import tqdm

from stompbroker.commands.common import fail, print_lines
from stompbroker.config.values import SQLITE, store_url
from stompbroker.store import StoreError
from stompbroker.store.copying import copy_store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="FROM", help="a store's URL, or a SQLite file's path")
    parser.add_argument("target", metavar="TO", help="the same; it must be new or empty")


def run(arguments: argparse.Namespace) -> int:
    try:
        source, target = _url(arguments.source), _url(arguments.target)
    except ValueError as error:
        return fail(f"not a store: {error}")
    try:
        with tqdm(unit=" messages", disable=None, leave=False) as bar:

            def show(copied: int, total: int) -> None:
                bar.total = total
                bar.update(copied - bar.n)

            queues, messages = copy_store(source, target, show)
    except StoreError as error:
        return fail(str(error))
    print_lines([f"copied and counted: queues {queues}, messages {messages}"])
    return 0


def _url(text: str) -> str:
    # A mistyped URL must not become a file that has a password in its name.
    is_url = "://" in text or text.lower().startswith(("postgres:", "postgresql:", "sqlite:"))
    return store_url(text if is_url else SQLITE + text)
