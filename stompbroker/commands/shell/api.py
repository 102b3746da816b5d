"""How a command reaches the API: its flags, its requests, and the ways in which they fail."""

import argparse
import base64
import json
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection, IncompleteRead
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from stompbroker.commands.common import PASSCODE_VARIABLE, ask_passcode
from stompbroker.commands.tls import add_certificate_arguments, client_context, names_certificates

DEFAULT_URL = "http://127.0.0.1:8161"
LONGEST_PAGE = 1000
# In seconds. An action is answered only once it is committed.
TIMEOUTS = {"GET": 30, "POST": 300}

# Exit statuses. 2 is also argparse's, and 3 is `receive`'s.
REFUSED, NO_ANSWER, MISUSED, NOT_FOUND = 1, 2, 2, 4
_EXIT_STATUSES = {400: REFUSED, 404: NOT_FOUND, 409: REFUSED, 413: REFUSED}
# These routes are about the whole broker.
_OF_NO_HOST = ("/reload", "/hosts", "/nodes")

Entry = dict[str, Any]


class Failure(Exception):
    """Ends a command. `answer` is what the broker said, if it refused."""

    def __init__(self, cause: str, status: int, answer: Entry | None = None) -> None:
        super().__init__(cause)
        self.status = status
        self.answer = answer or {}


class Unanswered(Failure):
    """The request went out, so the broker may have acted on it."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, NO_ANSWER)


def text(given: str) -> str:
    """An argument for the broker. An unset variable in a script must not widen a choice."""
    if not given.strip():
        raise argparse.ArgumentTypeError("it is empty")
    try:
        given.encode()
    except UnicodeEncodeError:
        raise argparse.ArgumentTypeError("it is not UTF-8 text") from None
    return given


def route(*names: str) -> str:
    """Each name is one segment. A proxy would resolve "." and "..", so those get a ";"."""
    return "".join(f"/{name};" if name in (".", "..") else f"/{quote(name, '')}" for name in names)


def add_api_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("connection")
    group.add_argument(
        "--url", default=DEFAULT_URL, help="the console's address (default: %(default)s)"
    )
    group.add_argument("--vhost", type=text, metavar="NAME", help="a host other than the default")
    group.add_argument(
        "--login", metavar="NAME", help=f"the password comes from ${PASSCODE_VARIABLE} or a prompt"
    )
    add_certificate_arguments(group)


class Api:
    """It follows no redirect and uses no proxy, so the password goes only where it was told to."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.url: str = arguments.url
        try:
            self._connect = _connector(arguments)
            self._headers = _sign_in(arguments.login)
        except ValueError as error:
            raise Failure(str(error), MISUSED) from None
        prefix = quote(urlsplit(self.url).path.rstrip("/"), "/%:@!$&'()*+,;=", errors="replace")
        host = route("hosts", arguments.vhost) if arguments.vhost else ""
        self._root, self._host = f"{prefix}/api/v1", host
        self._may_lack_certificate = self.url.startswith("https") and not arguments.tls_certificate

    def get(self, path: str, **query: object) -> Any:
        return json.loads(self.download(path, **query))

    def download(self, path: str, **query: object) -> bytes:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return self._request("GET", f"{path}?{given}" if given else path)

    def post(self, path: str, **fields: object) -> Any:
        given = {name: value for name, value in fields.items() if value is not None}
        return self.post_json(path, json.dumps(given).encode())

    def post_json(self, path: str, body: bytes) -> Any:
        return json.loads(self._request("POST", path, body))

    def pages(self, path: str, most: int | None = None, **query: object) -> Iterator[Entry]:
        """A list's pages, until they have held `most` items. A page may be empty."""
        after = None
        while most is None or most > 0:
            page = self.get(
                path, **query, limit=min(most or LONGEST_PAGE, LONGEST_PAGE), after=after
            )
            yield page
            if (after := page["next"]) is None:
                return
            most = None if most is None else most - len(page["items"])

    def items(self, path: str, most: int | None = None, **query: object) -> list[Entry]:
        return [item for page in self.pages(path, most, **query) for item in page["items"]]

    def stranger(self, detail: str = "") -> Failure:
        return Unanswered(f"{self.url} does not answer as a stompbroker console does{detail}")

    def _request(self, method: str, path: str, body: bytes | None = None) -> bytes:
        headers = self._headers | ({} if body is None else {"Content-Type": "application/json"})
        failure: Callable[[str], Failure] = partial(Failure, status=NO_ANSWER)
        host = "" if path.startswith(_OF_NO_HOST) else self._host
        try:
            with closing(self._connect(timeout=TIMEOUTS[method])) as connection:
                connection.request(method, self._root + host + path, body, headers)
                failure = Unanswered
                response = connection.getresponse()
                status, answer = response.status, response.read()
        except OSError as error:
            raise failure(f"cannot reach {self.url}: {error}{self._advice(error)}") from None
        except IncompleteRead:
            raise failure(f"the answer from {self.url} was cut short") from None
        except HTTPException:
            raise failure(f"cannot reach {self.url}: what answers there is not HTTP") from None
        if status not in (200, 202):
            raise self._refusal(status, answer)
        return answer

    def _advice(self, error: OSError) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            return "; --tls-ca names a private authority"
        cut_off = isinstance(error, ssl.SSLError | ConnectionResetError | BrokenPipeError)
        if cut_off and self._may_lack_certificate:
            return "; if it wants a client certificate, give --tls-certificate"
        return ""

    def _refusal(self, status: int, body: bytes) -> Failure:
        if status == 401 and not self._headers:
            return Failure(f"{self.url} needs a sign-in: give --login", NO_ANSWER)
        try:
            answer = json.loads(body)
            cause = str(answer["error"])
        except (KeyError, TypeError, ValueError):
            return self.stranger(f": its status was {status}")
        if status == 404 and cause.startswith("/api/v1/"):
            # The route is missing, which must not pass for a queue that is.
            return Failure(f"{cause}; check --url, and the broker's version", NO_ANSWER)
        if status in _EXIT_STATUSES:
            return Failure(cause, _EXIT_STATUSES[status], answer)
        if status == 403 and "client certificate" in cause:
            cause += "; give --tls-certificate"
        cause = f"{self.url} answered {status}: {cause}"
        return Unanswered(cause) if status >= 500 else Failure(cause, NO_ANSWER)


def _connector(arguments: argparse.Namespace) -> Callable[..., HTTPConnection]:
    try:
        parts = urlsplit(arguments.url)
        host, port = parts.hostname, parts.port
    except ValueError as error:
        raise ValueError(f"--url is not valid: {error}") from None
    if parts.scheme not in ("http", "https") or not host or parts.username is not None:
        raise ValueError("--url must look like http://HOST:PORT or https://HOST:PORT")
    if parts.scheme == "https":
        return partial(HTTPSConnection, host, port or 443, context=client_context(arguments))
    if names_certificates(arguments):
        raise ValueError("the --tls flags need a --url that starts with https://")
    return partial(HTTPConnection, host, port or 80)


def _sign_in(user: str | None) -> dict[str, str]:
    if user is None:
        return {}
    try:
        credentials = f"{user}:{ask_passcode('--login')}".encode()
    except UnicodeEncodeError:
        raise ValueError("the name or the password is not UTF-8 text") from None
    return {"Authorization": f"Basic {base64.b64encode(credentials).decode()}"}
