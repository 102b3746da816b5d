"""`stompbroker check-config`: check the settings without opening a port or the store."""

import argparse
import sys
from collections.abc import Iterator

from stompbroker.commands.common import add_config_argument, fail, print_lines
from stompbroker.config import ConfigError, Settings, load_for_serving
from stompbroker.config.values import SQLITE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        settings = load_for_serving(arguments.config)
    except ConfigError as error:
        return fail(str(error))
    for warning in settings.warnings:
        print(f"stompbroker: warning: {warning}", file=sys.stderr)
    summary = (f"  {label:<22}{value}" for label, value in _summary(settings))
    print_lines([f"{arguments.config or 'default settings'}: OK", *summary])
    return 0


def _summary(settings: Settings) -> Iterator[tuple[str, object]]:
    yield from settings.broker.listeners.items()
    admin, url = settings.admin, settings.store.url
    scheme = "https" if admin.tls else "http"
    yield "console", f"{scheme}://{admin.listen}" if admin.listen else "off"
    # A PostgreSQL URL can carry a password in several places, so none of it is shown.
    yield "store", url if url.startswith(SQLITE) else "PostgreSQL"
    if len(settings.hosts) > 1:
        yield "hosts", ", ".join(settings.hosts)
    if settings.cluster.listen:
        yield "cluster", settings.cluster.listen
    yield "users", ", ".join(settings.users) or "none"
    yield "anonymous clients", "allowed" if settings.anonymous_allowed else "refused"
    rules = (rule.header for rule in settings.rules)
    yield "policies", ", ".join(rules) or "none"
