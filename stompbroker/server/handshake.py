"""CONNECT and CONNECTED."""

from typing import NamedTuple

from stompbroker import __version__
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.values import optional
from stompbroker.server.heartbeat import negotiate
from stompbroker.wire import encode_frame

VERSIONS = ("1.0", "1.1", "1.2")
# stomp-php picks its dialect by finding "activemq" here.
SERVER = f"stompbroker/{__version__} (ActiveMQ-compatible)"
_ECHOED = {"receipt": "receipt-id", "request-id": "response-id"}


class Agreement(NamedTuple):
    version: str
    our_beat: int  # milliseconds, or 0 for none
    their_beat: int


def agree(headers: dict[str, str]) -> Agreement:
    offered = headers.get("accept-version") or "1.0"
    common = {each.strip() for each in offered.split(",")}.intersection(VERSIONS)
    if not common:
        raise Refused(f"accept-version {quoted(offered)} has none of {', '.join(VERSIONS)}")
    return Agreement(max(common), *negotiate(optional(headers, "heart-beat") or "0,0"))


def connected(agreement: Agreement, session_id: str, request: dict[str, str]) -> bytes:
    headers = {
        "version": agreement.version,
        "session": session_id,
        "server": SERVER,
        "heart-beat": f"{agreement.our_beat},{agreement.their_beat}",
    }
    headers |= {answer: request[name] for name, answer in _ECHOED.items() if name in request}
    return encode_frame("CONNECTED", headers)
