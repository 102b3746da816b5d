"""`stompbroker backup FILE`: a snapshot of the store as a SQLite file, while a broker serves."""

import argparse
import signal
from pathlib import Path

from stompbroker.commands.common import add_config_argument, fail, print_lines
from stompbroker.config import ConfigError, load
from stompbroker.store import StoreError
from stompbroker.store.copying import back_up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the file to make; it must be new")
    add_config_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    # SIGTERM then acts as Ctrl-C does, so the unfinished copy is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        back_up(load(arguments.config).store.url, arguments.file)
    except (ConfigError, StoreError) as error:
        return fail(str(error))
    print_lines([f"wrote {arguments.file} ({arguments.file.stat().st_size} bytes)"])
    return 0
