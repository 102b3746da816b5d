"""The sends of an import, which keep what an export knows and a client's SEND cannot say."""

from collections.abc import Iterator

from stompbroker.core.connection.envelope import Envelope
from stompbroker.core.connection.publisher import Publisher
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import Message
from stompbroker.core.errors import Refused
from stompbroker.core.headers import job, schedule
from stompbroker.core.headers.values import whole_number

# A SEND loses these. Each of the counts has its least value.
_TEXTS = ("original-subscription", "redelivered", "JMSXUserID")
_COUNTS = {"JMSXDeliveryCount": 1, schedule.FIRED: 0, schedule.REPEATED: 0}
_RESTORED = frozenset({*_TEXTS, *_COUNTS})


class _Restoring(Envelope):
    def __init__(self, headers: dict[str, str], body: bytes, enqueued: int, due: int) -> None:
        kept = {name: headers[name] for name in _RESTORED.intersection(headers)}
        for name in _COUNTS.keys() & kept:
            kept[name] = str(whole_number(name, kept[name], _COUNTS[name], schedule.FAR_FUTURE))
        enforced = job.UNIQUE_MODE in headers
        super().__init__(headers, body)
        if not schedule.is_scheduled(headers):
            if self.destination.startswith("/topic/"):
                raise Refused("a topic's schedule takes only messages with AMQ_SCHEDULED_ headers")
            kept.pop(schedule.FIRED, None)
            kept.pop(schedule.REPEATED, None)
        headers.update(kept)
        self._enqueued, self._due = enqueued, due
        # As in a move, a unique key replaces nothing: dead letters may well share one.
        self._mark = self.mark
        self.mark = self.mark if enforced else b""

    def message(self, destination: Destination, message_id: str, now: int) -> Message:
        message = super().message(destination, message_id, now)
        message.trailer = self._mark
        message.enqueued = min(self._enqueued or now, now)
        if due := self._due:
            # Whether it is a point in time was settled when it was sent.
            fixed = schedule.follows_wall_clock(self.headers, message.enqueued)
            message.due = due if fixed else destination.context.timeline.as_delay(due)
        return message


class Restorer(Publisher):
    """A connection makes one envelope for each SEND, in order."""

    # For each SEND, when it first arrived and when it is due, in epoch milliseconds. 0 is none.
    times: Iterator[tuple[int, int]]

    def envelope(self, headers: dict[str, str], body: bytes) -> Envelope:
        enqueued, due = next(self.times)
        return _Restoring(headers, body, enqueued, due)
