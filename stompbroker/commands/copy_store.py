"""`stompbroker copy-store FROM TO`: move to another database, with the broker stopped."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from tqdm import tqdm

from stompbroker.commands.common import fail, print_lines
from stompbroker.config import ConfigError, load
from stompbroker.config.sections import HostSettings
from stompbroker.config.store_urls import host_store_url
from stompbroker.config.values import DEFAULT_HOST, SQLITE, host_name, store_url
from stompbroker.store import StoreError
from stompbroker.store.copying import copy_store, hosts_beside


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="FROM", help="a store's URL, or a SQLite file's path")
    parser.add_argument("target", metavar="TO", help="the same; it must be new or empty")
    hosts = parser.add_mutually_exclusive_group()
    hosts.add_argument(
        "--config", type=Path, metavar="FILE", help="copy every host that these settings declare"
    )
    hosts.add_argument(
        "--vhost", type=_host, metavar="NAME", help="copy this host, from beside FROM to beside TO"
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        source, target = _url(arguments.source), _url(arguments.target)
    except ValueError as error:
        return fail(f"not a store: {error}")
    if arguments.vhost is not None:
        return _copy(source, target, arguments.vhost)
    try:
        declared = {} if arguments.config is None else load(arguments.config).hosts
        # The target may itself come to lie beside the source, so this is asked first.
        left = [host for host in hosts_beside(source) if host not in declared]
    except (ConfigError, StoreError) as error:
        return fail(str(error))
    if declared:
        status = _copy_declared(declared, source, target)
    else:
        status = _copy(source, target, DEFAULT_HOST)
    if left and not status:
        places = "files beside it may be" if source.startswith(SQLITE) else "schemas beside it are"
        fail(f"{places} hosts' ({', '.join(left)}), and were not copied: --vhost NAME copies one")
    return status


def _copy_declared(hosts: Mapping[str, HostSettings], source: str, target: str) -> int:
    status = 0
    for host, own in hosts.items():
        if own.url and host != DEFAULT_HOST:
            print_lines([f"host {host}: left where it is, since it has a url of its own"])
        else:
            status |= _copy(source, target, host, f"host {host}: ")
    return status


def _copy(source: str, target: str, host: str, label: str = "") -> int:
    try:
        with tqdm(unit=" messages", disable=None, leave=False) as bar:

            def show(copied: int, total: int) -> None:
                bar.total = total
                bar.update(copied - bar.n)

            copied = copy_store(host_store_url(source, host), host_store_url(target, host), show)
    except StoreError as error:
        return fail(f"{label}{error}")
    counts = f"queues {copied.queues}, messages {copied.messages}"
    counts += f", archived {copied.archived}" if copied.archived else ""
    print_lines([f"{label}copied and counted: {counts}"])
    return 0


def _host(text: str) -> str:
    try:
        return host_name(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _url(text: str) -> str:
    # A mistyped URL must not become a file that has a password in its name.
    is_url = "://" in text or text.lower().startswith(("postgres:", "postgresql:", "sqlite:"))
    return store_url(text if is_url else SQLITE + text)
