"""The flags with which `send` and `receive` reach a broker."""

import argparse
import logging
import ssl

from stompbroker.client import Connection
from stompbroker.client.connection import DEFAULT_ADDRESS
from stompbroker.client.dialer import describe
from stompbroker.commands.common import PASSCODE_VARIABLE, ask_passcode, fail

RECONNECT_TIMEOUT = 60.0


def add_connection_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("connection")
    group.add_argument(
        "--broker",
        default=DEFAULT_ADDRESS,
        metavar="HOST:PORT",
        help="several, with commas between, for failover (default: %(default)s)",
    )
    group.add_argument(
        "--login", metavar="NAME", help=f"the passcode comes from ${PASSCODE_VARIABLE} or a prompt"
    )
    group.add_argument("--tls", action="store_true", help="use TLS; the flags below imply it")
    group.add_argument("--tls-ca", metavar="FILE", help="trust these authorities only")
    group.add_argument("--tls-certificate", metavar="FILE", help="a client certificate")
    group.add_argument("--tls-key", metavar="FILE", help="its key, unless that file holds it")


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
        tls=_tls_context(arguments),
        reconnect_timeout=reconnect_timeout,
        resend=resend,
    )


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fail(record.getMessage())


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not (name and colon):
        raise argparse.ArgumentTypeError(f"expected NAME:VALUE, not {text!r}")
    return name, value.lstrip(" ")


def _tls_context(arguments: argparse.Namespace) -> ssl.SSLContext | None:
    if arguments.tls_key and not arguments.tls_certificate:
        raise ValueError("--tls-key needs --tls-certificate")
    if not (arguments.tls or arguments.tls_ca or arguments.tls_certificate):
        return None
    try:
        context = ssl.create_default_context(cafile=arguments.tls_ca)
    except OSError as error:
        raise ValueError(f"cannot use --tls-ca {arguments.tls_ca}: {describe(error)}") from None
    if arguments.tls_certificate:
        try:
            context.load_cert_chain(arguments.tls_certificate, arguments.tls_key)
        except OSError as error:
            raise ValueError(f"cannot use the client certificate: {describe(error)}") from None
    return context
