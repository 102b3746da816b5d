"""`stompbroker import`: the lines before a bad one go in, and none after it."""

import base64
import io
import json
import select
import sys
import time
from collections.abc import Callable
from typing import cast

from stompbroker.commands.shell.api import REFUSED, Api, Entry, Failure, Unanswered, route
from stompbroker.commands.shell.command import Arguments, Command, Parser, add_optional, add_queue
from stompbroker.commands.shell.json_lines import BadLine, Line, read_lines
from stompbroker.commands.shell.output import progress, report
from stompbroker.commands.shell.stop_signals import Stopped, StopSignals
from stompbroker.phrases import counted

# A request may have 1 MB, at the broker and by default at nginx.
BATCH_BYTES = 1_000_000
BATCH_MESSAGES = 1000
LINGER = 0.1  # seconds that a batch waits for more input
PART_BYTES = 700_000  # before base64


def _add_file(parser: Parser) -> None:
    add_optional(parser, "file", default="-", metavar="FILE", help="(default: stdin)")


def import_(api: Api, arguments: Arguments) -> None:
    sender, signals = _Sender(api, arguments.queue), StopSignals()
    try:
        with signals, _open(arguments.file) as source, progress() as advance:

            def send(batch: list[Line]) -> None:
                with signals.held():
                    sender.send(batch)
                advance(sender.count, None)

            sender.send([])  # A wrong address or queue is reported before any input is read.
            _Batcher(source, send).run()
    except Stopped as stop:
        cause, status = f"interrupted after line {sender.last_line}", stop.status
    except OSError as error:
        cause, status = f"cannot read {error.filename or 'the input'}: {error.strerror}", REFUSED
    except BadLine as error:
        cause, status = str(error), REFUSED
    except Failure as failure:
        cause, status = str(failure), failure.status
    else:
        done = f"Imported {counted(sender.count, 'message')} into {arguments.queue}."
        dropped = f"Dropped {counted(sender.duplicates, 'duplicate')}."
        report(arguments, sender.counts(), done, *([dropped] if sender.duplicates else []))
        return
    if arguments.json:
        report(arguments, sender.counts(cause))
    raise Failure(f"{cause}; {sender.outcome()}", status)


def _open(path: str) -> io.BufferedReader:
    if path != "-":
        return open(path, "rb")
    if sys.stdin is None:
        raise Failure("cannot read the input: it is closed", REFUSED)
    return cast(io.BufferedReader, sys.stdin.buffer)


class _Batcher:
    """A line that is too long for a request goes alone."""

    def __init__(self, source: io.BufferedReader, send: Callable[[list[Line]], None]) -> None:
        self._source, self._send = source, send
        self._batch: list[Line] = []
        self._size = 0
        self._due = 0.0

    def run(self) -> None:
        try:
            for line in read_lines(self._source, self._flush_if_input_is_slow):
                self._add(line)
        except BadLine:
            self._flush()
            raise
        self._flush()

    def _add(self, line: Line) -> None:
        size = len(line.json) + 1
        if self._size + size > BATCH_BYTES or len(self._batch) == BATCH_MESSAGES:
            self._flush()
        if not self._batch:
            self._due = time.monotonic() + LINGER
        self._batch.append(line)
        self._size += size

    def _flush_if_input_is_slow(self) -> None:
        """What writes to the pipe, such as `receive`, may have given up its own copy."""
        if not self._batch:
            return
        try:
            ready = select.select([self._source], [], [], max(0, self._due - time.monotonic()))[0]
        except (OSError, ValueError):
            return  # Windows can wait only for sockets.
        if not ready:
            self._flush()

    def _flush(self) -> None:
        batch, self._batch, self._size = self._batch, [], 0
        if batch:
            self._send(batch)


class _Sender:
    """One request is under way at a time, which keeps the order and bounds what is in doubt."""

    def __init__(self, api: Api, queue: str) -> None:
        self._api = api
        self._path = route("queues", queue, "import")
        self._in_doubt: list[Line] = []
        self.count = self.duplicates = self.last_line = 0

    def send(self, batch: list[Line]) -> None:
        if batch and len(batch[0].json) > BATCH_BYTES:
            batch = [self._with_body_uploaded(batch[0])]
        body = b'{"messages":[%b]}' % b",".join(line.json for line in batch)
        self._in_doubt = batch
        try:
            answer = self._api.post_json(self._path, body)
        except Unanswered:
            raise
        except Failure as failure:
            self._in_doubt = []
            if "count" not in failure.answer:
                raise
            answer = failure.answer
        self._in_doubt = []
        self.count += answer["count"]
        self.duplicates += answer["duplicates"]
        if answer["error"] is not None:
            taken = answer["count"] + answer["duplicates"]
            if taken == len(batch):
                raise Failure(answer["error"], REFUSED)
            raise BadLine(batch[taken].number, answer["error"])
        if batch:
            self.last_line = batch[-1].number

    def _with_body_uploaded(self, line: Line) -> Line:
        message = json.loads(line.json)
        body = _take_body(line.number, message)
        if len(json.dumps(message)) > BATCH_BYTES:
            raise BadLine(line.number, "apart from its body, it is larger than 1 MB")
        for start in range(0, len(body), PART_BYTES):
            part = base64.b64encode(body[start : start + PART_BYTES]).decode()
            try:
                answer = self._api.post("/uploads", upload=message.get("upload"), body_base64=part)
            except Failure as failure:
                raise BadLine(line.number, str(failure)) if failure.answer else failure from None
            message["upload"] = answer["upload"]
        return Line(line.number, json.dumps(message).encode())

    def counts(self, error: str | None = None) -> dict[str, object]:
        return {"count": self.count, "duplicates": self.duplicates, "error": error}

    def outcome(self) -> str:
        outcome = f"{counted(self.count, 'message')} went in"
        if self._in_doubt:
            first, last = self._in_doubt[0].number, self._in_doubt[-1].number
            outcome += f", and perhaps those of lines {first} to {last}"
        return outcome


def _take_body(number: int, message: Entry) -> bytes:
    try:
        match message.pop("body", None), message.pop("body_base64", None):
            case str(text), None:
                return text.encode()
            case None, str(packed):
                return base64.b64decode(packed, validate=True)
            case None, None:
                return b""
    except ValueError:
        raise BadLine(number, "body is not valid Unicode, or body_base64 is not base64") from None
    raise BadLine(number, "give a string as body or as body_base64, not both")


COMMANDS = {"import": Command(import_, (add_queue, _add_file))}
