"""What a SUBSCRIBE asks for."""

from dataclasses import dataclass
from typing import Literal, cast, get_args

from stompbroker.config import Limits
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import Address, parse_addresses
from stompbroker.core.headers.flow import Flow, flow_from_headers
from stompbroker.core.headers.values import flag, milliseconds, optional, required, whole_number
from stompbroker.core.ports.declaration import SHARES, Declaration
from stompbroker.selector import Selector, SelectorError, parse, with_tags

AckMode = Literal["auto", "client", "client-individual"]
OFFSET = "x-stream-offset"
_DURABLE_NAMES = (
    "activemq.subscriptionName",
    "durable-subscription-name",
    "activemq.subcriptionName",  # ActiveMQ once spelt it so, and some client libraries still do.
)


@dataclass(frozen=True, slots=True)
class Options:
    id: str | None  # optional on STOMP 1.0
    destination: str
    addresses: tuple[Address, ...]
    ack: AckMode
    flow: Flow
    selector: Selector | None
    durable_name: str | None
    browser: bool
    exclusive: bool
    no_local: bool
    priority: int
    lease: float | None  # seconds
    replay_from: int | None = None  # epoch milliseconds
    replay_after: str | None = None  # a message id, which counts for more than a time
    wants_json: bool = False  # for the broker's own replies
    # Only a dialect sets these.
    offset: int | Literal["last", "next"] | None = None
    declaration: Declaration | None = None  # of its one queue, or its durable subscription
    source: Address | None = None  # the topics that are to feed its queue
    shared: bool = False  # whether its durable subscription takes several subscribers
    nobodys: bool = False  # whether the key of that leaves out the client-id
    respellings: tuple[tuple[bytes, bytes], ...] = ()  # in the header lines of each MESSAGE

    @property
    def needs_rights_to(self) -> tuple[Address, ...]:
        if self.declaration and (shared := self.declaration.get(SHARES)):
            return (*self.addresses, Address("queue", str(shared)))
        return self.addresses if self.source is None else (*self.addresses, self.source)


def read_options(
    headers: dict[str, str],
    connection_id: str,
    limits: Limits,
    addresses: tuple[Address, ...] = (),
) -> Options:
    """`addresses` are given if a dialect has read the destination."""
    destination = required(headers, "destination")
    addresses = addresses or parse_addresses(destination, connection_id)
    if len({address.kind for address in addresses}) > 1:
        raise Refused(f"destination {quoted(destination)} mixes queues and topics")
    ack = headers.get("ack", "auto").strip()
    if ack not in get_args(AckMode):
        raise Refused(f"ack must be auto, client or client-individual, not {quoted(ack)}")
    browser = _flag(headers, "browser") or _flag(headers, "activemq.browser")
    if browser and addresses[0].kind == "topic":
        raise Refused(f"browser:true needs a queue, not {quoted(destination)}")
    return Options(
        id=headers.get("id") or None,
        destination=destination,
        addresses=addresses,
        ack=cast(AckMode, ack),
        flow=flow_from_headers(headers),
        selector=_selector(headers, limits),
        durable_name=durable_name(headers),
        browser=browser,
        exclusive=_flag(headers, "activemq.exclusive"),
        no_local=_flag(headers, "activemq.noLocal"),
        priority=whole_number("activemq.priority", optional(headers, "activemq.priority") or "0"),
        lease=milliseconds("lease", optional(headers, "lease") or "0", 0, 2**40) / 1000 or None,
        replay_from=_replay_from(headers) if addresses[0].kind == "topic" else None,
        replay_after=optional(headers, "replay-after") or None,
        wants_json=optional(headers, "transformation") == "jms-map-json",
    )


def _replay_from(headers: dict[str, str]) -> int | None:
    if time := optional(headers, "replay-from"):
        return milliseconds("replay-from", time, least=0)
    # Any other value of this header has always been ignored.
    return 0 if headers.get("activemq.retroactive", "").strip().lower() == "true" else None


def durable_name(headers: dict[str, str]) -> str | None:
    return next((headers[name] for name in _DURABLE_NAMES if headers.get(name)), None)


def _flag(headers: dict[str, str], name: str) -> bool:
    return flag(name, optional(headers, name))


def _selector(headers: dict[str, str], limits: Limits) -> Selector | None:
    text = headers.get("selector") or headers.get("activemq.selector")
    length, depth = limits.max_selector_length, limits.max_selector_depth
    try:
        if "tags" in headers:
            text = with_tags(text, headers["tags"], max_length=length, max_depth=depth)
        if not text or text.isspace():
            return None
        return parse(text.strip(), max_length=length, max_depth=depth)
    except SelectorError as error:
        problem = str(error)
        named = problem.startswith("tags") or "selector" in problem
        raise Refused(problem if named else f"selector: {problem}") from None
