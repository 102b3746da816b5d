"""`stompbroker shovel`: its flags, its progress and its signals."""

import argparse
import signal
import socket
import sys
import time
from contextlib import suppress
from types import FrameType

from tqdm import tqdm

from stompbroker.client.dialer import Dialer, Endpoint
from stompbroker.commands.common import ask_passcode, fail, positive_number, print_lines, seconds
from stompbroker.commands.connecting import add_header_argument
from stompbroker.commands.shell.output import progress
from stompbroker.commands.tls import add_certificate_arguments, client_context, names_certificates
from stompbroker.core.errors import Refused
from stompbroker.core.headers.address import parse_addresses
from stompbroker.logs import printable
from stompbroker.shovel.loop import Shovel
from stompbroker.shovel.route import Route
from stompbroker.shovel.side import ShovelError, Side
from stompbroker.shovel.source import Source
from stompbroker.shovel.target import Target

_SIDES = {"from": "source", "to": "target"}
_HEARTBEAT_MS = 10_000
_CONNECT_TIMEOUT = 10.0
_SECONDS_BETWEEN_LINES = 10.0
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("destination", metavar="DESTINATION", help="such as /queue/orders, or '/queue/shop.>'")
    add("--to-destination", metavar="DESTINATION", help="default: the same name as at the source")
    add("--until-empty", action="store_true", help="stop when the source has no more")
    add(
        "--idle",
        type=seconds,
        default=3.0,
        metavar="SECONDS",
        help="how long the source must be quiet to count as empty (default: %(default)g)",
    )
    add("--id-header", metavar="NAME", help="a header whose value no two messages share")
    add(
        "--window",
        type=positive_number,
        default=1000,
        metavar="N",
        help="the most messages on their way at once (default: %(default)s)",
    )
    add(
        "--give-up-after",
        type=seconds,
        metavar="SECONDS",
        help="fail once a broker has been away or full for this long (default: never)",
    )
    add("--selector", help="move only the messages that match")
    add("--durable", metavar="NAME", help="empty this durable subscription to a topic")
    add("--client-id", metavar="ID", help="whose it is (default: its name)")
    add_header_argument(parser, "the subscription")
    for flag, name in _SIDES.items():
        group = parser.add_argument_group(f"the {name}")
        add = group.add_argument
        add(
            f"--{flag}",
            required=True,
            type=_addresses,
            metavar="HOST:PORT",
            help="several, with commas between, for failover",
        )
        add(
            f"--{flag}-login",
            metavar="NAME",
            help=f"the passcode comes from ${_passcode_variable(flag)} or a prompt",
        )
        add(f"--{flag}-vhost", default="/", metavar="NAME", help="a virtual host (default: /)")
        add(f"--{flag}-tls", action="store_true", help="use TLS; the flags below imply it")
        add_certificate_arguments(group, f"{flag}-")


def run(arguments: argparse.Namespace) -> int:
    try:
        _refuse_a_circle(arguments)
        source = Source(_side(arguments, "from"), _subscription(arguments))
        target = Target(_side(arguments, "to"), _say)
    except ValueError as error:
        return fail(str(error))
    origin = " ".join([*sorted(map(str, vars(arguments)["from"])), arguments.from_vhost])
    route = Route(
        origin, arguments.destination, arguments.to_destination, arguments.id_header, _say
    )
    shovel = Shovel(source, target, route, arguments.idle if arguments.until_empty else None)
    status = 0

    def stop(number: int, _: FrameType | None) -> None:
        nonlocal status
        status = 128 + number
        shovel.stop()
        for each in _STOP_SIGNALS:
            signal.signal(each, signal.SIG_DFL)  # A second signal does not wait.

    for each in _STOP_SIGNALS:
        signal.signal(each, stop)
    try:
        with progress() as advance:
            on_terminal = sys.stderr.isatty()
            shovel.run((lambda: advance(target.moved, None)) if on_terminal else _Log(target).note)
    except (ShovelError, ValueError) as error:
        status = fail(str(error))
    if status != 1 or target.moved or target.duplicates:
        print_lines([_summary(target)])
    return status


class _Log:
    """Progress where there is no terminal: a line now and then."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._last_line = _summary(target)
        self._next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES

    def note(self) -> None:
        if (now := time.monotonic()) >= self._next_line_at:
            self._next_line_at = now + _SECONDS_BETWEEN_LINES
            if (line := _summary(self._target)) != self._last_line:
                self._last_line = line
                _say(f"{line} so far")


def _summary(target: Target) -> str:
    moved = f"moved {target.moved:,} message{'' if target.moved == 1 else 's'}"
    if not target.duplicates:
        return moved
    return f"{moved}, and skipped {target.duplicates:,} that the target had already"


def _say(text: str) -> None:
    tqdm.write(f"stompbroker: {printable(text)}", file=sys.stderr)


def _addresses(text: str) -> list[Endpoint]:
    try:
        return [Endpoint.parse(each) for each in text.split(",")]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _refuse_a_circle(arguments: argparse.Namespace) -> None:
    # Two logins may each have a virtual host of their own.
    flags = vars(arguments)
    if (
        (arguments.from_vhost, arguments.from_login) == (arguments.to_vhost, arguments.to_login)
        and _comes_back(arguments.destination, arguments.to_destination)
        and _resolved(flags["from"]) & _resolved(flags["to"])
    ):
        raise ValueError("the source and the target are the same; give another --to-destination")


def _comes_back(taken_from: str, sent_to: str | None) -> bool:
    """Whether a subscription to the one would get what is sent to the other."""
    if sent_to is None or sent_to == taken_from:
        return True
    try:
        return any(
            source.kind == target.kind and source.pattern.matches(target.name)
            for source in parse_addresses(taken_from)
            for target in parse_addresses(sent_to)
        )
    except (Refused, ValueError):
        return False  # Whether it is a destination is for the brokers to say.


def _resolved(endpoints: list[Endpoint]) -> set[Endpoint]:
    """With their IP addresses, since one broker may go by several names."""
    found = set(endpoints)
    for each in endpoints:
        with suppress(OSError, UnicodeError):  # Dialling names the cause.
            answers = socket.getaddrinfo(each.host, each.port, type=socket.SOCK_STREAM)
            found.update(Endpoint(str(answer[4][0]), each.port) for answer in answers)
    return found


def _subscription(arguments: argparse.Namespace) -> dict[str, str]:
    window = str(arguments.window)
    headers = {"activemq.prefetchSize": window, "prefetch-count": window}
    if arguments.selector is not None:
        headers["selector"] = arguments.selector
    if arguments.durable is not None:
        headers["activemq.subscriptionName"] = arguments.durable
    headers.update(arguments.header)
    if any(name.endswith("browser") for name in headers):
        raise ValueError("the shovel moves messages, and cannot browse")
    if arguments.destination.startswith("/queue/") and "selector" not in headers:
        # Or a new connection would be served past what a dead one, not yet noticed, still holds.
        headers.setdefault("activemq.exclusive", "true")
    return {
        "id": "shovel",
        **headers,
        "destination": arguments.destination,
        "ack": "client-individual",
    }


def _side(arguments: argparse.Namespace, flag: str) -> Side:
    flags = vars(arguments)
    identity = {"host": flags[f"{flag}_vhost"]}
    if (login := flags[f"{flag}_login"]) is not None:
        prompt = f"Password for the {_SIDES[flag]}"
        passcode = ask_passcode(f"--{flag}-login", _passcode_variable(flag), prompt)
        identity |= {"login": login, "passcode": passcode}
    if flag == "from" and (client_id := arguments.client_id or arguments.durable):
        identity["client-id"] = client_id
    secure = flags[f"{flag}_tls"] or names_certificates(arguments, f"{flag}-")
    tls = client_context(arguments, f"{flag}-") if secure else None
    dialer = Dialer(flags[flag], identity, tls, _HEARTBEAT_MS, _CONNECT_TIMEOUT)
    return Side(_SIDES[flag], dialer, arguments.give_up_after, _say)


def _passcode_variable(flag: str) -> str:
    """Each side has its own, so that neither broker is told the other's password."""
    return f"STOMP_{flag.upper()}_PASSCODE"
