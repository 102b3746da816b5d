"""The flags with which `send` and `receive` reach a broker."""

import argparse
import logging

from stompbroker.client import Connection
from stompbroker.client.connection import DEFAULT_ADDRESS
from stompbroker.commands.common import PASSCODE_VARIABLE, ask_passcode, fail
from stompbroker.commands.tls import add_certificate_arguments, client_context, names_certificates

RECONNECT_TIMEOUT = 60.0


def add_connection_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("connection")
    group.add_argument(
        "--broker",
        default=DEFAULT_ADDRESS,
        metavar="HOST:PORT",
        help="several, with commas between, for failover (default: %(default)s)",
    )
    group.add_argument("--vhost", metavar="NAME", help="a host other than the default")
    group.add_argument(
        "--login", metavar="NAME", help=f"the passcode comes from ${PASSCODE_VARIABLE} or a prompt"
    )
    group.add_argument("--tls", action="store_true", help="use TLS; the flags below imply it")
    add_certificate_arguments(group)


def add_header_argument(parser: argparse.ArgumentParser, frame: str) -> None:
    parser.add_argument(
        "-H",
        "--header",
        action="append",
        default=[],
        type=_header,
        metavar="NAME:VALUE",
        help=f"a header for {frame}; may be repeated",
    )


def connect(
    arguments: argparse.Namespace,
    *,
    reconnect_timeout: float,
    client_id: str | None = None,
    resend: bool = False,
) -> Connection:
    """Raises `StompError`, or `ValueError` for a bad flag."""
    logging.getLogger("stompbroker.client").handlers = [_StderrHandler()]
    return Connection(
        arguments.broker,
        login=arguments.login,
        passcode=ask_passcode("--login") if arguments.login is not None else None,
        client_id=client_id,
        tls=client_context(arguments) if arguments.tls or names_certificates(arguments) else None,
        reconnect_timeout=reconnect_timeout,
        resend=resend,
        vhost=arguments.vhost,
    )


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fail(record.getMessage())


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not (name and colon):
        raise argparse.ArgumentTypeError(f"expected NAME:VALUE, not {text!r}")
    return name, value.lstrip(" ")
