"""CONNECT and CONNECTED."""

from collections.abc import Collection
from typing import NamedTuple

from stompbroker import __version__
from stompbroker.config import Limits, Settings, User
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.values import flag, optional
from stompbroker.server.heartbeat import negotiate
from stompbroker.wire import FrameLimits, encode_frame

VERSIONS = ("1.0", "1.1", "1.2")
# stomp-php picks its dialect by finding "activemq" here.
SERVER = f"stompbroker/{__version__} (ActiveMQ-compatible)"
# Asks that CONNECTED says for how long a resend is recognised by its dedup id.
TELL_DEDUP_WINDOW = "stompbroker.tell-dedup-window"
_ECHOED = {"receipt": "receipt-id", "request-id": "response-id"}


class Agreement(NamedTuple):
    version: str
    our_beat: int  # milliseconds, or 0 for none
    their_beat: int
    tell_dedup_window: bool


def agree(headers: dict[str, str]) -> Agreement:
    offered = headers.get("accept-version") or "1.0"
    common = {each.strip() for each in offered.split(",")}.intersection(VERSIONS)
    if not common:
        raise Refused(f"accept-version {quoted(offered)} has none of {', '.join(VERSIONS)}")
    return Agreement(
        max(common),
        *negotiate(optional(headers, "heart-beat") or "0,0"),
        flag(TELL_DEDUP_WINDOW, optional(headers, TELL_DEDUP_WINDOW)),
    )


def choose_host(
    settings: Settings,
    user: User | None,
    headers: dict[str, str],
    declared_by_nodes: Collection[str],
) -> str:
    """Most clients put the machine's name or a slash in `host`, which names no virtual host."""
    allowed, wanted = settings.hosts_of(user), headers.get("host", "").removeprefix("/")
    if wanted in allowed:
        return wanted
    elsewhere = wanted in declared_by_nodes and wanted not in settings.hosts
    if elsewhere and (user.has_host(wanted) if user else not settings.users):
        raise Refused(f"this node's settings lack the host {quoted(wanted)}, which another's have")
    if elsewhere or wanted in settings.hosts or not allowed:
        who = f"user {quoted(user.name)}" if user else "an anonymous client"
        raise Refused(f"{who} may not use the host {quoted(wanted)}")
    return allowed[0]


def frame_limits(limits: Limits) -> FrameLimits:
    return FrameLimits(limits.max_body, limits.max_headers, limits.max_header_size)


def refusal(reason: str, receipt: str | None) -> bytes:
    """The client's version is unsettled, and all can read 1.0."""
    headers = {"message": reason}
    if receipt is not None:
        headers["receipt-id"] = receipt
    return encode_frame("ERROR", headers | {"version": ",".join(VERSIONS)}, version="1.0")


def connected(
    agreement: Agreement, session_id: str, request: dict[str, str], dedup_window: float | None
) -> bytes:
    headers = {
        "version": agreement.version,
        "session": session_id,
        "server": SERVER,
        "heart-beat": f"{agreement.our_beat},{agreement.their_beat}",
    }
    if agreement.tell_dedup_window:
        # This tells a broker whose detection is off from one that would ignore a unique key.
        headers["stompbroker.jobs"] = "true"
        if dedup_window is not None:
            headers["stompbroker.dedup-window"] = str(int(dedup_window * 1000))
    headers |= {answer: request[name] for name, answer in _ECHOED.items() if name in request}
    return encode_frame("CONNECTED", headers)
