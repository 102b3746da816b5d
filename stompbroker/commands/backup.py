"""`stompbroker backup FILE`: a snapshot of each store as a SQLite file, while a broker serves."""

import argparse
import signal
from pathlib import Path

from stompbroker.commands.common import add_config_argument, fail, print_lines
from stompbroker.config import ConfigError, load
from stompbroker.config.store_urls import host_file
from stompbroker.store import StoreError
from stompbroker.store.copying import back_up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="the file to make; it must be new. Those of other hosts go beside it.",
    )
    add_config_argument(parser)
    parser.add_argument("--vhost", metavar="NAME", help="only this host, into FILE itself")


def run(arguments: argparse.Namespace) -> int:
    # SIGTERM then acts as Ctrl-C does, so the unfinished copy is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        settings = load(arguments.config)
    except ConfigError as error:
        return fail(str(error))
    if arguments.file.is_dir():
        return fail(f"{arguments.file} already exists, as a folder")
    if arguments.vhost is None:
        files = {host: host_file(arguments.file, host) for host in settings.hosts}
    elif arguments.vhost in settings.hosts:
        files = {arguments.vhost: arguments.file}
    else:
        return fail(f"the settings have no host {arguments.vhost!r}: {', '.join(settings.hosts)}")
    status = 0
    # One damaged store must not cost the other hosts their backups.
    for host, file in files.items():
        try:
            back_up(settings.store_url(host), file)
        except StoreError as error:
            status = fail(f"host {host}: {error}" if len(files) > 1 else str(error))
        else:
            print_lines([f"wrote {file} ({file.stat().st_size} bytes)"])
    return status
