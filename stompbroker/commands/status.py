"""`stompbroker status`: a broker's queues and warnings, from its API."""

import argparse
import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

from werkzeug.datastructures import Authorization

from stompbroker.commands.common import PASSCODE_VARIABLE, ask_passcode, fail, print_lines
from stompbroker.config import AdminSettings
from stompbroker.logs import printable
from stompbroker.operations.wording import counted, duration

WARNED, UNREACHABLE = 1, 2
TIMEOUT = 30

_COUNTS = ("ready", "in_flight", "delayed", "consumers")

Entry = dict[str, Any]


class StatusError(Exception):
    """The text says why there is no status to print."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--url",
        default=f"http://{AdminSettings().listen}",
        help="the console's address (default: %(default)s)",
    )
    parser.add_argument(
        "--login", metavar="NAME", help=f"the password comes from ${PASSCODE_VARIABLE} or a prompt"
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        api = _Api(arguments.url, arguments.login)
        queues, warnings = api.items("queues"), api.items("warnings")
        lines = [*_table(queues), "", *_warnings(warnings)]
    except StatusError as error:
        fail(str(error))
        return UNREACHABLE
    except (KeyError, TypeError, ValueError):
        fail(f"{arguments.url} does not answer as a stompbroker console does")
        return UNREACHABLE
    print_lines(lines)
    return WARNED if warnings else 0


class _Api:
    """It follows no redirect and uses no proxy, so the password goes only where it was told to."""

    def __init__(self, url: str, user: str | None) -> None:
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port
        except ValueError as error:
            raise StatusError(f"--url is not valid: {error}") from None
        if parts.scheme not in ("http", "https") or not self._host or parts.username is not None:
            raise StatusError("--url must look like http://HOST:PORT or https://HOST:PORT")
        self._url = url
        self._connect = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._root = f"{parts.path.rstrip('/')}/api/v1"
        self._headers = {}
        if user is not None:
            try:
                password = ask_passcode("--login")
                basic = Authorization("basic", {"username": user, "password": password})
                self._headers["Authorization"] = basic.to_header()
            except UnicodeEncodeError:
                raise StatusError("the name or the password is not UTF-8 text") from None
            except ValueError as error:
                raise StatusError(str(error)) from None

    def items(self, route: str) -> list[Entry]:
        items: list[Entry] = []
        after = ""
        while after is not None:
            page = self._get(f"{self._root}/{route}?{urlencode({'limit': 1000, 'after': after})}")
            items += page["items"]
            after = page["next"]
        return items

    def _get(self, path: str) -> Any:
        try:
            with closing(self._connect(self._host, self._port, timeout=TIMEOUT)) as connection:
                connection.request("GET", path, headers=self._headers)
                response = connection.getresponse()
                status, body = response.status, response.read()
        except OSError as error:
            raise StatusError(f"cannot reach {self._url}: {error}") from None
        except HTTPException:
            raise StatusError(f"cannot reach {self._url}: what answers there is not HTTP") from None
        if status == 401 and not self._headers:
            raise StatusError(f"{self._url} needs a sign-in: give --login")
        if status != 200:
            raise StatusError(f"{self._url} answered {status}: {json.loads(body)['error']}")
        return json.loads(body)


def _table(queues: list[Entry]) -> list[str]:
    if not queues:
        return ["No queues."]
    rows = [["QUEUE", *(count.upper().replace("_", " ") for count in _COUNTS), ""]]
    for queue in queues:
        counts = (f"{queue[count]:,}" for count in _COUNTS)
        rows.append([printable(queue["name"]), *counts, _note(queue)])
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    # One very long name must not push every count off the screen.
    first = min(first, 60)
    return [
        "  ".join([name.ljust(first), *map(str.rjust, cells, others)]).rstrip()
        for name, *cells in rows
    ]


def _note(queue: Entry) -> str:
    if queue["paused"]:
        return "paused"
    left = queue.get("drain_seconds")
    return f"drains in {duration(left)}" if left and left >= 1 else ""


def _warnings(warnings: list[Entry]) -> list[str]:
    lines = []
    cause: Entry = {}
    for warning in warnings:
        # An older broker's warnings have no such field.
        if warning.get("part_of"):
            if warning["destination"] == cause.get("destination"):
                lines.append(f"  Also {warning['kind']}: {warning['summary']}")
            continue
        cause = warning
        place = "" if warning["destination"] is None else f" on {warning['destination']}"
        lines.append(f"WARNING {warning['kind']}{place}")
        lines += [f"  {warning['summary']}", f"  {warning['advice']}"]
        if others := warning.get("wildcard_queues", 1) - 1:
            lines.append(f"  Also in {counted(others, 'other queue')} of {warning['wildcard']}.")
    return lines or ["No warnings."]
