"""Lanes that keep one waiting message away from all others, so that those behind it flow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stompbroker.core.delivery.queue.dispatch import dispatch
from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.ports import keys

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue_subscription import QueueSubscription

COOLDOWN = 1.0


class SideLane(Lane):
    def __init__(self, message: Message) -> None:
        super().__init__(queue := message.queue)
        self.message = message
        self.position = keys.END
        queue.take_from_lanes(message)
        self.append(message)
        queue.set_aside[message.key] = self
        queue.groups.hold_back(message)

    def _put_back(self) -> None:
        """If the message is still here, it goes back to its place."""
        queue, message = self.queue, self.message
        if queue.set_aside.get(message.key) is self:
            del queue.set_aside[message.key]
            if self.buffer:
                queue.reroute(message)
            queue.groups.let_go(message)


class Cooldown(SideLane):
    """A second's rest for a message that would hold up those behind it.

    Either its consumer was closed by a full store or queue, as the next might be, or the only
    consumer with room still owes an answer for it.
    """

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.agenda.later(COOLDOWN, self._put_back)

    def serve(self) -> None:
        if not self.buffer:
            self._put_back()


class Isolation(SideLane):
    """Delivers a message that is suspected of killing consumers, with no other to share the blame.

    The chosen connection gets nothing more from the queue, first until it holds none of its
    messages, and then until it has settled this one.
    """

    isolates = True

    def __init__(self, message: Message, consumer: QueueSubscription, origin: Lane) -> None:
        super().__init__(message)
        self.consumer = consumer
        self.delivering = False  # the connection refuses the queue unless this is set
        self._origin = origin
        queue, peer = self.queue, consumer.connection
        self._others = sum(held.destination is queue for held in peer.unsettled())
        self.round_robin.add(consumer)
        queue.isolations[peer] = consumer.isolations[queue] = self
        queue.update_restrictions()

    @property
    def shared(self) -> Lane:
        return self._origin.shared

    def may_deliver(self, grouped: Message) -> bool:
        free, own = self.queue.groups.place(grouped)
        return free or (own is not None and own.owner is self.consumer)

    def serve(self) -> None:
        if self.closed or self.delivered or (self.buffer and self._others):
            return
        self.delivering = True
        dispatch(self)
        self.delivering = False
        if self.delivered:
            self.shared.delivered_aside += 1
            self._put_back()
        else:
            # It has gone, or the consumer cannot take it after all, and perhaps another can.
            self._end()

    def left_flight(self) -> None:
        """The connection holds one message of the queue fewer."""
        if self.delivered:
            self._end()
        else:
            self._others -= 1
            self.agenda.schedule(self)

    def cancel(self) -> None:
        """Once delivered, the message stays alone on its connection, whoever leaves."""
        if not self.delivered or self.queue.gone:
            self._end()

    def _end(self) -> None:
        queue, consumer = self.queue, self.consumer
        self.closed = True
        self.round_robin.remove(consumer)
        del queue.isolations[consumer.connection], consumer.isolations[queue]
        queue.update_restrictions()
        self._put_back()
        for each in queue.consumers:
            if each.connection is consumer.connection:
                each.wake()
