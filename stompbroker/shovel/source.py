"""The broker that messages are taken from."""

import time
from collections.abc import Iterable, Iterator, Mapping

from stompbroker.client.errors import refusal
from stompbroker.client.frames import VERSION, pack
from stompbroker.client.link import Link
from stompbroker.shovel.route import names_several
from stompbroker.shovel.side import ShovelError, Side, is_rabbitmq, lost_connection
from stompbroker.wire import FrameError, escape

_SUBSCRIBED = "subscribed"
_CAUGHT_UP = "caught-up"
_WAKER = "waker"
_BEAT_INTERVAL = 1.0


class Source:
    def __init__(self, side: Side, subscription: Mapping[str, str]) -> None:
        self.side = side
        self._subscription = subscription
        self._ever_subscribed = False
        self._asked = False
        self._quiet_since: float | None = None
        self._next_beat = 0.0

    def subscribe(self, link: Link) -> None:
        if is_rabbitmq(link) and "selector" in self._subscription:
            raise ShovelError("the source is RabbitMQ, which would ignore the selector")
        self._asked, self._quiet_since = False, None
        link.write(pack("SUBSCRIBE", {**self._subscription, "receipt": _SUBSCRIBED}))
        destination = self._subscription["destination"]
        if link.server.startswith("ActiveMQ/") and names_several(destination):
            # ActiveMQ may overlook a backlog that is older than a wildcard subscription, until
            # something wakes the queue. Another subscription does, even one that matches nothing.
            waker = {"id": _WAKER, "destination": destination, "selector": "1 = 0"}
            link.write(pack("SUBSCRIBE", waker) + pack("UNSUBSCRIBE", {"id": _WAKER}))

    def read(self, link: Link) -> Iterator[tuple[dict[str, str], bytes]]:
        """The messages that have come. Afterwards `side.link` is None if the link was lost."""
        try:
            for command, headers, body in link.read(0):
                if command == "MESSAGE":
                    self._asked, self._quiet_since = False, None
                    yield headers, body
                elif command == "RECEIPT":
                    self._take_receipt(headers.get("receipt-id"))
                elif command == "ERROR":
                    if not self._ever_subscribed:
                        raise ShovelError(f"the source refuses: {refusal(headers, body)}")
                    self.side.lose(refusal(headers, body))
                    return
        except OSError as error:
            self.side.lose(lost_connection(error))
        except FrameError as error:
            raise ShovelError(f"the source sent a frame that cannot be read: {error}") from None

    def _take_receipt(self, receipt_id: str | None) -> None:
        if receipt_id == _SUBSCRIBED:
            self._ever_subscribed = True
            self.side.note_success()
        elif receipt_id == _CAUGHT_UP and self._asked:
            self._quiet_since = time.monotonic()

    def acknowledge(self, link: Link, ack_ids: Iterable[str]) -> None:
        frames = "".join(f"ACK\nid:{escape(each, VERSION)}\n\n\0" for each in ack_ids)
        if frames:
            link.write(frames.encode())

    def keep_alive(self, link: Link) -> None:
        """Stands in for `read` while no more messages are wanted."""
        if (now := time.monotonic()) >= self._next_beat:
            self._next_beat = now + _BEAT_INTERVAL
            link.write(b"\n")

    def quiet_for(self, link: Link) -> float:
        """Seconds without a message. Ask only when all that it sent has been acknowledged.

        A broker that is frozen, or behind with the ACKs, is quiet too. So the time runs from its
        answer to a request that follows them.
        """
        if not self._asked:
            self._asked = True
            empty = {"transaction": _CAUGHT_UP}
            link.write(pack("BEGIN", empty) + pack("ABORT", {**empty, "receipt": _CAUGHT_UP}))
        if self._quiet_since is None or link.mid_frame:
            return 0.0
        return time.monotonic() - self._quiet_since
