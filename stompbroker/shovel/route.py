"""From the headers of the source's MESSAGE to those of the SEND that the target gets."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from stompbroker.client.link import Link
from stompbroker.core.headers import schedule
from stompbroker.core.headers.job import DEDUP_ID, UNIQUE_KEY, UNIQUE_MODE
from stompbroker.core.headers.values import without_null
from stompbroker.shovel.side import is_rabbitmq

# RabbitMQ's name for a queue that is used as it stands, and never declared.
EXISTING_QUEUE = "/amq/queue/"

# These describe one delivery, or the frame that the producer sent, and not the message. A message
# that was delivered has come due, so a schedule that it still carries must not run again.
_DROPPED = frozenset(
    {
        "ack",
        "message-id",
        "receipt",
        "redelivered",
        "subscription",
        "transaction",
        "x-delivery-count",
        "x-acquired-count",
        "JMSXDeliveryCount",
        "JMSXUserID",
        *schedule.HEADERS,
    }
)
# RabbitMQ refuses a user-id that is not the sender's, and reads the others as asking for a queue
# that goes with the connection.
_RENAMED_FOR_RABBITMQ = ("user-id", "durable", "auto-delete", "exclusive")
# stompbroker would let a moved message replace others: one that was moved before it, as retried
# dead letters may share a key, or a newer one that a producer has sent straight to the target.
_RENAMED_FOR_STOMPBROKER = (UNIQUE_KEY, UNIQUE_MODE)
_IDENTIFYING = ("message-id", "original-destination", "original-subscription", "timestamp")
_RABBITMQ_REPLY = "/reply-queue/"
_TEMPORARY_REPLIES = ("/remote-temp-queue/", "/remote-temp-topic/")
_LONGEST_RABBITMQ_EXPIRATION = 10 * 365 * 24 * 3600 * 1000


def names_several(destination: str) -> bool:
    """Whether it is a wildcard or a composite."""
    return any(sign in destination for sign in "*>#,")


@dataclass
class Route:
    """`origin` names the source broker, and has to be the same in every run."""

    origin: str
    destination: str
    target_destination: str | None
    id_header: str | None
    say: Callable[[str], None]
    _told_of_missing_id: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._keeps_names = self.target_destination is None and names_several(self.destination)
        self._from_rabbitmq = self._to_rabbitmq = self._to_native = False
        self.sends_to = self.destination

    def adapt_to(self, source: Link, target: Link) -> None:
        self._from_rabbitmq, self._to_rabbitmq = is_rabbitmq(source), is_rabbitmq(target)
        self._to_native = target.native
        if self.target_destination is not None:
            self.sends_to = self.target_destination
        elif self.destination.startswith(EXISTING_QUEUE) and not self._to_rabbitmq:
            self.sends_to = "/queue/" + self.destination.removeprefix(EXISTING_QUEUE)

    def forward(self, received: dict[str, str]) -> dict[str, str]:
        headers = {name: value for name, value in received.items() if name not in _DROPPED}
        # RabbitMQ's `destination` is where the message was published, which may be an exchange.
        if not self._keeps_names:
            headers["destination"] = self.sends_to
        headers[DEDUP_ID] = self._dedup_id(received)
        # The source lets go of the message at the receipt, so by then the target must have stored
        # it. stompbroker does so unasked, and reads the header as "dead-letter it when it expires".
        if not self._to_native:
            headers["persistent"] = "true"
        elif headers.get("persistent") != "true":
            headers.pop("persistent", None)
        if self._to_native:
            _rename(headers, _RENAMED_FOR_STOMPBROKER)
        if self._from_rabbitmq and not self._to_rabbitmq:
            _translate_from_rabbitmq(headers)
        if self._to_rabbitmq:
            _translate_for_rabbitmq(headers)
        return headers

    def _dedup_id(self, received: dict[str, str]) -> str:
        parts = [self.origin, self.destination, received.get("destination", "")]
        if self.id_header and without_null(own := received.get(self.id_header, "")):
            parts.append(own)
        else:
            # The timestamp tells apart the messages of a new store, whose ids start afresh.
            parts += [received.get(name, "") for name in _IDENTIFYING]
            if self.id_header and not self._told_of_missing_id:
                self._told_of_missing_id = True
                self.say(f"some messages have no {self.id_header}; their message-id is used")
        # A digest, because the parts together may be longer than an id may be.
        return hashlib.blake2b("\0".join(parts).encode(), digest_size=16).hexdigest()


def _translate_from_rabbitmq(headers: dict[str, str]) -> None:
    # RabbitMQ does not tell how much of a lifetime is left, so it starts afresh.
    if (lifetime := _milliseconds(headers.get("expiration", ""))) is not None:
        del headers["expiration"]
        if not _milliseconds(headers.get("expires", "")):
            headers["expires"] = str(_now() + lifetime)
    if (reply_to := headers.get("reply-to", "")).startswith(_RABBITMQ_REPLY):
        name = reply_to.removeprefix(_RABBITMQ_REPLY)
        temporary = name.startswith("amq.")
        headers["reply-to"] = (_TEMPORARY_REPLIES[0] if temporary else "/queue/") + name


def _translate_for_rabbitmq(headers: dict[str, str]) -> None:
    if expires := _milliseconds(headers.get("expires", "")):
        left = max(0, expires - _now())
        headers["expiration"] = str(min(left, _LONGEST_RABBITMQ_EXPIRATION))
    if (reply_to := headers.get("reply-to", "")).startswith(_TEMPORARY_REPLIES):
        headers["reply-to"] = _RABBITMQ_REPLY + reply_to.rpartition("/")[2]
    _rename(headers, _RENAMED_FOR_RABBITMQ)


def _rename(headers: dict[str, str], names: tuple[str, ...]) -> None:
    for name in names:
        if name in headers:
            headers[f"original-{name}"] = headers.pop(name)


def _milliseconds(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None


def _now() -> int:
    return int(time.time() * 1000)
