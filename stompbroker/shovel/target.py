"""The broker that messages are sent to, and the messages on their way there."""

import itertools
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from stompbroker.client.errors import refusal
from stompbroker.client.frames import VERSION, pack
from stompbroker.client.link import Link
from stompbroker.shovel.route import EXISTING_QUEUE
from stompbroker.shovel.side import ShovelError, Side, frames_within, is_rabbitmq, lost_connection
from stompbroker.wire import FrameError, encode_frame

# How stompbroker and ActiveMQ say that a send may well succeed later.
_FULL = re.compile(r" is full\b|memory limit", re.IGNORECASE)
_MOST_REFUSALS = 5
_SECONDS_UNTIL_SLOW = 10.0
_CHECK_TIMEOUT = 10.0


@dataclass(slots=True)
class Transfer:
    receipt_id: str
    frame: bytes
    message_id: str
    ack_id: str | None  # None once the source has taken the message back.


class Target:
    """Each link starts with one send in flight, and each receipt allows one more.

    So a full target is not flooded at every try, and a message that it cannot take is soon alone.
    That is the only way to know it, since not every broker's ERROR names the frame.
    """

    def __init__(self, side: Side, say: Callable[[str], None]) -> None:
        self.side = side
        self.moved = 0
        self.duplicates = 0
        self.held_bytes = 0
        self._say = say
        self._waiting: deque[Transfer] = deque()
        self._sent: deque[Transfer] = deque()
        self._receipted: set[str] = set()
        self._numbers = itertools.count()
        self._allowance = 1
        self._refusals = 0
        self._silent_since: float | None = None

    @property
    def in_flight(self) -> bool:
        return bool(self._sent)

    @property
    def idle(self) -> bool:
        return not (self._sent or self._waiting)

    def check_destination(self, link: Link, destination: str) -> None:
        """RabbitMQ receipts and drops a SEND to a missing /amq/queue/, but refuses a SUBSCRIBE."""
        if not (is_rabbitmq(link) and destination.startswith(EXISTING_QUEUE)):
            return
        headers = {"id": "0", "destination": destination, "ack": "client", "prefetch-count": "1"}
        cause = "no answer"
        with closing(self.side.dial()) as spare, suppress(OSError, FrameError):
            spare.write(pack("SUBSCRIBE", {**headers, "receipt": "0"}))
            for command, answer, body in frames_within(spare, _CHECK_TIMEOUT):
                if command != "ERROR":
                    return
                cause = refusal(answer, body)
                break  # A RECEIPT follows even so.
        raise ShovelError(f"cannot make sure that the target has {destination}: {cause}")

    def add(self, headers: dict[str, str], body: bytes, message_id: str, ack_id: str) -> None:
        receipt_id = str(next(self._numbers))
        # The receipt comes first, so that a broker which refuses a later header can name the frame.
        frame = encode_frame("SEND", {"receipt": receipt_id, **headers}, body, VERSION)
        self._waiting.append(Transfer(receipt_id, frame, message_id, ack_id))
        self.held_bytes += len(frame)

    def forget_unsent(self) -> None:
        self.held_bytes -= sum(len(each.frame) for each in self._waiting)
        self._waiting.clear()

    def forget_acks(self) -> None:
        """The source was lost, and will deliver again all that is here."""
        self.forget_unsent()
        for each in self._sent:
            each.ack_id = None

    def write(self, link: Link) -> None:
        count = min(len(self._waiting), self._allowance - len(self._sent))
        if count > 0:
            if not self._sent:
                self._silent_since = time.monotonic()
            batch = [self._waiting.popleft() for _ in range(count)]
            self._sent += batch
            link.write(b"".join([each.frame for each in batch]))
        elif self.idle:
            self.side.note_success()
        elif self._silent_since and time.monotonic() - self._silent_since > _SECONDS_UNTIL_SLOW:
            self._silent_since = None
            self._say(f"the target has sent no receipt for {_SECONDS_UNTIL_SLOW:g} s; waiting")

    def read(self, link: Link, ack_ids: list[str]) -> None:
        """Adds to `ack_ids` what the source may now let go of, also if it then raises."""
        try:
            for command, headers, body in link.read(0):
                if command == "RECEIPT":
                    self._take_receipt(headers, ack_ids)
                elif command == "ERROR":
                    self._lose(refusal(headers, body))
                    return
        except (OSError, FrameError) as error:
            self._lose(lost_connection(error))

    def _take_receipt(self, headers: dict[str, str], ack_ids: list[str]) -> None:
        if headers.get("duplicate") == "true":
            self.duplicates += 1
        else:
            self.moved += 1
        self._allowance += 1
        self._refusals = 0
        self._silent_since = time.monotonic()
        self.side.note_success()
        # RabbitMQ's receipts may overtake each other. The source is answered in order even so.
        self._receipted.add(headers.get("receipt-id", ""))
        while self._sent and self._sent[0].receipt_id in self._receipted:
            done = self._sent.popleft()
            self._receipted.remove(done.receipt_id)
            self.held_bytes -= len(done.frame)
            if done.ack_id is not None:
                ack_ids.append(done.ack_id)

    def _lose(self, cause: str) -> None:
        suspect = self._sent[0] if len(self._sent) == 1 and not _FULL.search(cause) else None
        while self._sent:
            if (unconfirmed := self._sent.pop()).ack_id is None:
                self.held_bytes -= len(unconfirmed.frame)
            else:
                self._waiting.appendleft(unconfirmed)
        self._receipted.clear()
        self._allowance = 1
        self.side.lose(cause)
        if suspect is not None:
            self._refusals += 1
            if self._refusals == _MOST_REFUSALS:
                raise ShovelError(
                    f"the target does not take message {suspect.message_id}"
                    f" ({len(suspect.frame):,} bytes with its headers): {cause}."
                    " It stays at the source, with all that follow it"
                )
