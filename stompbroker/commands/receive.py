"""`stompbroker receive`: a message is acknowledged only after it has been written out."""

import argparse
import base64
import itertools
import json
import signal
import sys
from functools import partial

from stompbroker.client import Connection, Consumer, Message, StompError
from stompbroker.client.errors import NoPull
from stompbroker.commands.common import fail, positive_number, seconds, write
from stompbroker.commands.connecting import (
    RECONNECT_TIMEOUT,
    add_connection_arguments,
    add_header_argument,
    connect,
)
from stompbroker.logs import printable

TIMED_OUT = 3
_STREAMING_PREFETCH = 100
_SHORTEST_WAIT_WITHOUT_PULL = 1.0  # a pushed message needs time to arrive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("destination", metavar="DESTINATION", help="such as /queue/orders")
    parser.add_argument("--selector", help="take only the messages that match")
    parser.add_argument("--tags", metavar="'A || B'", help="take only messages with these tags")
    parser.add_argument("--count", type=positive_number, metavar="N", help="stop after N messages")
    parser.add_argument(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help=f"stop when nothing comes for this long; exit {TIMED_OUT} if short of --count",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print headers and body as JSON Lines")
    form.add_argument(
        "--raw", action="store_true", help="write each body's exact bytes, with no line break after"
    )
    parser.add_argument("--durable", metavar="NAME", help="a durable subscription to a topic")
    parser.add_argument("--client-id", metavar="ID", help="whose it is (default: its name)")
    add_header_argument(parser, "the subscription")
    add_connection_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    # SIGTERM leads to a DISCONNECT, or the broker would count a crash against the held messages.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    client_id = arguments.client_id or arguments.durable
    try:
        with connect(arguments, reconnect_timeout=RECONNECT_TIMEOUT, client_id=client_id) as broker:
            return _print_messages(_subscribe(broker, arguments), arguments)
    except (StompError, ValueError) as error:
        return fail(str(error))


def _subscribe(connection: Connection, arguments: argparse.Namespace) -> Consumer:
    subscribe = partial(
        connection.subscribe,
        arguments.destination,
        selector=arguments.selector,
        tags=arguments.tags,
        durable=arguments.durable,
        headers=dict(arguments.header),
    )
    if arguments.count is None and arguments.timeout is None:
        return subscribe(prefetch=_STREAMING_PREFETCH)
    # A pull takes no message beyond --count, and an empty one proves that none is waiting.
    try:
        return subscribe(prefetch=0)
    except NoPull:
        if arguments.timeout is not None:
            arguments.timeout = max(arguments.timeout, _SHORTEST_WAIT_WITHOUT_PULL)
        return subscribe(prefetch=1)


def _print_messages(consumer: Consumer, arguments: argparse.Namespace) -> int:
    on_terminal = sys.stdout and sys.stdout.isatty()
    render = _as_json if arguments.json else _for_terminal if on_terminal else _as_sent
    ending = b"" if arguments.raw and not on_terminal else b"\n"
    for number in itertools.count(1):
        message = consumer.receive(arguments.timeout)
        if message is None or _ends_browsing(message):
            return TIMED_OUT if arguments.count else 0
        write(render(message), ending)
        message.ack()
        if number == arguments.count:
            break
    return 0


def _ends_browsing(message: Message) -> bool:
    return message.headers.get("browser") == "end" and message.headers.get("message-id") == "0"


def _as_sent(message: Message) -> bytes:
    return message.body


def _for_terminal(message: Message) -> bytes:
    lines = message.body.decode(errors="backslashreplace").split("\n")
    return "\n".join(map(printable, lines)).encode()


def _as_json(message: Message) -> bytes:
    try:
        body = {"body": message.text}
    except UnicodeDecodeError:
        body = {"body_base64": base64.b64encode(message.body).decode()}
    return json.dumps({"headers": message.headers, **body}).encode()
