"""A subscription's options, and its state, which lasts across reconnects."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from stompbroker.client.acknowledger import Acknowledger, BatchingAcknowledger
from stompbroker.client.catch_up import Bookmark
from stompbroker.client.errors import BrokerError, NoPull, StompError
from stompbroker.client.frames import pack
from stompbroker.client.link import Link
from stompbroker.client.message import Message
from stompbroker.client.receipts import Receipt
from stompbroker.client.session import Session

DURABLE_NAME = "activemq.subscriptionName"
_PREFETCH = "activemq.prefetchSize"
# Batching must know the prefetch, so it cannot leave the choice to the broker.
_BATCHING_PREFETCH = 1000


@dataclass(frozen=True)
class Options:
    destination: str
    selector: str | None
    tags: str | None
    prefetch: int | Literal["auto"] | None
    window_size: int | None
    max_rate: float | None
    durable: str | None
    optimize_acknowledge: bool
    lease: float | None
    catch_up: bool
    extra_headers: Mapping[str, str]

    def __post_init__(self) -> None:
        if not isinstance(self.destination, str):
            raise TypeError(f"destination must be a str, not {self.destination!r}")
        for name in ("selector", "tags", "durable"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be a str, not {value!r}")
        if self.prefetch not in (None, "auto") and not _whole(self.prefetch, 0):
            raise ValueError(f"prefetch must be 0 or more, or 'auto', not {self.prefetch!r}")
        if self.window_size is not None and not _whole(self.window_size, -1):
            raise ValueError(f"window_size must be a number of bytes, not {self.window_size!r}")
        if self.max_rate is not None and not 0 < self.max_rate < math.inf:
            raise ValueError(f"max_rate must be above 0, not {self.max_rate!r}")
        if self.optimize_acknowledge and (self.pulls or self.prefetch == "auto"):
            raise ValueError(
                "optimize_acknowledge cannot go with prefetch 0 or 'auto', or with window_size 0"
            )
        if self.lease is not None and not 0 < self.lease < math.inf:
            raise ValueError(f"lease must be above 0 seconds, not {self.lease!r}")
        if self.lease and self.optimize_acknowledge:
            raise ValueError("a lease cannot go with optimize_acknowledge, which holds acks back")
        if not isinstance(self.catch_up, bool):
            raise TypeError(f"catch_up must be True or False, not {self.catch_up!r}")
        if self.catch_up and (self.durable or not self.destination.startswith("/topic/")):
            raise ValueError("catch_up is for a /topic/ without durable; a queue misses nothing")
        for name in ("id", "destination", "ack", "receipt", _PREFETCH):
            if name in self.extra_headers:
                raise ValueError(f"the client sets the {name} header itself")

    @property
    def pulls(self) -> bool:
        return self.prefetch == 0 or self.window_size == 0

    @property
    def leaves_prefetch_to_broker(self) -> bool:
        return self.prefetch is None and not (self.pulls or self.optimize_acknowledge)

    @property
    def batching_prefetch(self) -> int:
        return self.prefetch if isinstance(self.prefetch, int) else _BATCHING_PREFETCH

    def headers(self, *, native: bool) -> dict[str, str]:
        values: dict[str, object] = {
            "destination": self.destination,
            "ack": "client-individual",
            "selector": self.selector,
            "tags": self.tags,
            _PREFETCH: self.prefetch,
            "consumer-window-size": self.window_size,
            "consumer-max-rate": self.max_rate and f"{self.max_rate:.9f}".rstrip("0").rstrip("."),
            DURABLE_NAME: self.durable,
            "lease": self.lease and math.ceil(self.lease * 1000),
        }
        if native and self.leaves_prefetch_to_broker:
            values["stompbroker.tell-pull-only"] = "true"
        if self.pulls:
            values |= {_PREFETCH: 0, "consumer-window-size": self.window_size or None}
        if self.optimize_acknowledge:
            values |= {"ack": "client", _PREFETCH: self.batching_prefetch}
        if not native and self.tags is not None and self.tags.strip() != "*":
            values |= {"tags": None, "selector": _with_tags(self.selector, self.tags)}
        given = {name: str(value) for name, value in values.items() if value is not None}
        return {**self.extra_headers, **given}


def _whole(value: object, least: int) -> bool:
    return type(value) is int and value >= least


def _with_tags(selector: str | None, tags: str) -> str:
    """ActiveMQ would ignore the `tags` header, and deliver everything."""
    literals = ("'" + tag.strip().replace("'", "''") + "'" for tag in tags.split("||"))
    term = f"tag IN ({', '.join(literals)})"
    return f"({selector}) AND {term}" if selector else term


class Subscription:
    """Call every method with the session's lock held."""

    def __init__(self, session: Session, options: Options) -> None:
        self.options = options
        self.buffer: deque[Message] = deque()
        self.link: Link | None = None
        self.confirmation: Receipt | None = None  # This answers the latest SUBSCRIBE.
        self.refusal: StompError | None = None
        self.open_pull: str | None = None
        self._pulls_in_progress = 0
        self._told_to_pull = False
        self._session = session
        self._id = session.new_id()
        self._acknowledger: Acknowledger | None = None
        self._bookmark = Bookmark(options.extra_headers) if options.catch_up else None

    @property
    def pulls(self) -> bool:
        """The broker's settings may say so too. It tells us in each SUBSCRIBE's receipt."""
        if self.confirmation and (answer := self.confirmation._headers):
            self._told_to_pull = answer.get("pull-only") == "true"
        return self.options.pulls or self._told_to_pull

    @property
    def link_for_pulls(self) -> Link | None:
        """None while a new broker has yet to say whether it wants pulls: it may refuse one."""
        confirmed = self.confirmation and self.confirmation._answered
        return self.link if self.options.pulls or confirmed else None

    def attach(self, link: Link) -> None:
        options, session = self.options, self._session
        if options.pulls and not link.native:
            self._refuse(NoPull("this broker has no pull; use a prefetch of 1 or more"))
            return
        if options.lease and not link.has_jobs:
            self._refuse(BrokerError("this broker has no leases"))
            return
        headers = {"id": self._id, **options.headers(native=link.native)}
        if self._bookmark:
            headers |= self._bookmark.headers()
        self.confirmation = session.request(link, "SUBSCRIBE", headers)
        session.subscribers[self._id] = self
        self.link = link
        if options.optimize_acknowledge:
            window = options.window_size if (options.window_size or 0) > 0 else None
            prefetch = options.batching_prefetch
            self._acknowledger = BatchingAcknowledger(session, link, prefetch, window or math.inf)
        else:
            self._acknowledger = Acknowledger(session, link)

    def check_confirmation(self, confirmation: Receipt) -> None:
        if self._bookmark and not self._bookmark.confirm(confirmation._headers or {}):
            self._refuse(BrokerError("this broker cannot catch up on a topic"))

    def take(self) -> Message:
        message = self.buffer.popleft()
        if self._bookmark:
            self._bookmark.note(message.headers)
        return message

    def detach(self) -> None:
        """What was buffered goes back to the broker, and must not be worked on here too."""
        if self._acknowledger:
            self._acknowledger.release()
        self.buffer.clear()
        if self._bookmark and self.confirmation:
            self._bookmark.confirm(self.confirmation._headers or {})
        self.link = self._acknowledger = None
        self.open_pull, self._pulls_in_progress = None, 0
        if self.confirmation and isinstance(self.confirmation._error, BrokerError):
            # The broker would refuse this SUBSCRIBE again, and close the next connection too.
            self._refuse(self.confirmation._error)

    def cancel(self) -> Receipt | None:
        link = None if self._session.closed else self.link
        self.send_due_acks(math.inf)
        self.detach()
        self._session.subscribers.pop(self._id, None)
        return self._session.request(link, "UNSUBSCRIBE", {"id": self._id}) if link else None

    def deliver(self, headers: dict[str, str], body: bytes) -> None:
        # A sender may set `pull:end` too, but no real message has this id.
        if headers.get("pull") == "end" and headers.get("message-id") == "0":
            self._pulls_in_progress = max(self._pulls_in_progress - 1, 0)
            if not self._pulls_in_progress:
                self.open_pull = None
        elif self._acknowledger:
            self.buffer.append(self._acknowledger.track(headers, body))

    def send_due_acks(self, now: float) -> float:
        return self._acknowledger.send_due_acks(now) if self._acknowledger else math.inf

    def pull(self, link: Link, seconds: float) -> str:
        """Ask for one message, which ends any earlier pull. Returns the new `open_pull`."""
        timeout = str(math.ceil(seconds * 1000))
        headers = {"destination": "/pull", "subscription": self._id, "timeout": timeout}
        link.write(pack("SEND", headers))
        self._pulls_in_progress += 1
        self.open_pull = self._session.new_id()
        return self.open_pull

    def _refuse(self, error: StompError) -> None:
        self.refusal = error
        self._session.subscribers.pop(self._id, None)
