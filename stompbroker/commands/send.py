"""`stompbroker send`: exits 0 only when the broker has confirmed every message."""

import argparse
import os
import stat
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, get_args

from stompbroker.client import Connection, Receipt, StompError
from stompbroker.client.jobs import UniqueMode
from stompbroker.commands.common import fail
from stompbroker.commands.connecting import (
    RECONNECT_TIMEOUT,
    add_connection_arguments,
    add_header_argument,
    connect,
)

_MOST_UNCONFIRMED = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("destination", metavar="DESTINATION", help="such as /queue/orders")
    bodies = parser.add_argument(
        "bodies", nargs="+", default=[], metavar="BODY", help="one message each (default: stdin)"
    )
    bodies.required = False  # with nargs="*", argparse would refuse bodies that follow a flag
    parser.add_argument(
        "--file",
        action="append",
        default=[],
        help="send this file, or standard input for -; may be repeated",
    )
    parser.add_argument(
        "--lines", action="store_true", help="a message for each line of a file or standard input"
    )
    add_header_argument(parser, "every message")
    jobs = parser.add_argument_group("jobs")
    jobs.add_argument(
        "--resend", action="store_true", help="reconnect after a loss, and store each message once"
    )
    jobs.add_argument(
        "--dedup-id",
        metavar="ID",
        help="a second run with this id adds nothing; later messages get ID#2, ID#3 and so on",
    )
    jobs.add_argument("--unique-key", metavar="KEY", help="at most one with this key waits")
    jobs.add_argument(
        "--unique-mode",
        choices=get_args(UniqueMode),
        help="what becomes of the one that is waiting (default: replace); cancel takes no body",
    )
    add_connection_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if mistake := _mistake(arguments):
        fail(mistake)
        return 2
    if arguments.unique_mode == "cancel":
        arguments.bodies = [""]
    confirmations = _Confirmations()
    try:
        for path in _paths(arguments):
            _check_readable(path)
        with _connect(arguments) as connection:
            headers = dict(arguments.header)
            for number, body in enumerate(_bodies(arguments), 1):
                receipt = connection.send(
                    arguments.destination,
                    body,
                    headers,
                    wait=False,
                    dedup_id=_numbered(arguments.dedup_id, number),
                    unique_key=arguments.unique_key,
                    unique_mode=arguments.unique_mode or "replace",
                )
                confirmations.add(receipt)
            confirmations.confirm_all()
    except OSError as error:
        return confirmations.report(
            f"cannot read {error.filename or 'the input'}: {error.strerror}"
        )
    except (StompError, ValueError) as error:
        return confirmations.report(str(error))
    except KeyboardInterrupt:
        confirmations.report("interrupted")
        raise
    confirmations.report_duplicates()
    return 0


def _mistake(arguments: argparse.Namespace) -> str | None:
    if _destination_is_not_first(arguments):
        return "the destination comes first, as in: stompbroker send /queue/orders BODY"
    if arguments.unique_mode and arguments.unique_key is None:
        return "--unique-mode needs --unique-key"
    if arguments.unique_mode == "cancel" and (arguments.bodies or arguments.file):
        return "--unique-mode cancel sends no message, so it takes no body"
    return None


def _connect(arguments: argparse.Namespace) -> Connection:
    """Nothing is sent after a message that may be lost, which would leave a gap in the order."""
    timeout = RECONNECT_TIMEOUT if arguments.resend else 0
    connection = connect(arguments, reconnect_timeout=timeout, resend=arguments.resend)
    connection._session.ends_at_failed_send = True
    return connection


def _numbered(dedup_id: str | None, number: int) -> str | None:
    """With one id for all, the broker would keep only the first message."""
    return dedup_id if dedup_id is None or number == 1 else f"{dedup_id}#{number}"


def _destination_is_not_first(arguments: argparse.Namespace) -> bool:
    """The broker takes a name with no prefix for a queue, so it would confirm this mistake."""
    prefixes = "/queue/", "/topic/"
    return not arguments.destination.startswith("/") and any(
        body.startswith(prefixes) for body in arguments.bodies
    )


def _paths(arguments: argparse.Namespace) -> list[str]:
    return arguments.file or ([] if arguments.bodies else ["-"])


def _check_readable(path: str) -> None:
    """Finds a wrong name before anything is sent. A pipe is skipped, as it opens only once."""
    if path == "-":
        if sys.stdin is None:
            raise ValueError("cannot read the input: it is closed")
    elif not stat.S_ISFIFO(os.stat(path).st_mode):
        open(path, "rb").close()


class _Confirmations:
    """Counts the messages confirmed before the first failure, so that a rerun can skip them."""

    def __init__(self) -> None:
        self._unconfirmed: deque[Receipt] = deque()
        self._confirmed = self._duplicates = 0

    def add(self, receipt: Receipt) -> None:
        self._unconfirmed.append(receipt)
        if len(self._unconfirmed) > _MOST_UNCONFIRMED:
            self._confirm_oldest()

    def confirm_all(self) -> None:
        while self._unconfirmed:
            self._confirm_oldest()

    def report(self, cause: str) -> int:
        try:
            self.confirm_all()
        except StompError as error:
            cause = str(error)
        return fail(f"{cause} ({self._confirmed} confirmed)" if self._confirmed else cause)

    def report_duplicates(self) -> None:
        if self._duplicates:
            fail(f"the broker already had {self._duplicates} of {self._confirmed}")

    def _confirm_oldest(self) -> None:
        self._unconfirmed[0].wait()
        self._duplicates += self._unconfirmed.popleft().duplicate
        self._confirmed += 1


def _bodies(arguments: argparse.Namespace) -> Iterator[str | bytes]:
    for body in arguments.bodies:
        yield _text_if_possible(os.fsencode(body))
    for path in _paths(arguments):
        if path == "-":
            yield from _read(sys.stdin.buffer, arguments.lines)
        else:
            with open(path, "rb") as file:
                yield from _read(file, arguments.lines)


def _read(file: BinaryIO, by_line: bool) -> Iterator[str | bytes]:
    if by_line:
        for line in file:
            yield _text_if_possible(line.removesuffix(b"\n").removesuffix(b"\r"))
    else:
        yield file.read()


def _text_if_possible(data: bytes) -> str | bytes:
    with suppress(UnicodeDecodeError):
        return data.decode()
    return data
