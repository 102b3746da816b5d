"""Delivers from the head of a lane to the next consumer that may take it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stompbroker.core.delivery import history
from stompbroker.core.delivery.message import SMALL_BODY, Message
from stompbroker.core.delivery.queue import retries
from stompbroker.core.delivery.queue.round_robin import precedence

if TYPE_CHECKING:
    from stompbroker.core.delivery.queue.lane import Lane
    from stompbroker.core.delivery.queue_subscription import QueueSubscription


def dispatch(lane: Lane) -> bool:
    """Deliver until the lane is empty or nobody may take more. False if the time ran out first."""
    queue, buffer = lane.queue, lane.buffer
    if queue.dispatch_suspensions:
        queue.serve_when_resumed(lane)
        return True
    clock, agenda = queue.context.clock, lane.agenda
    now, steps_left = clock.monotonic(), agenda.stride
    while buffer:
        source, message = lane, buffer[0]
        contested = len(message.lanes) > 1
        if message.group is not None and not lane.may_deliver(message):
            queue.reroute(message)
        else:
            consumer = lane.round_robin.taker(lane, message)
            if consumer is None:
                return True
            if contested:
                source, message, consumer = _contest(lane, message, consumer)
            if source is not lane and message.group and not source.may_deliver(message):
                queue.reroute(message)
            elif message.expires and message.expired(clock.wall()):
                if not retries.expire(message):
                    queue.take_from_lanes(message)  # the sweep comes back to it
                    queue.backlog.trim(message)
            elif message.body is None:
                source.load_bodies(then_serve=lane)
                return True
            elif message.nacks and not source.isolates and consumer.owes_answer_for(message):
                _give_to_another(message, source, now)
            elif message.crashes and not source.isolates and retries.suspect(message, consumer):
                queue.isolate(message, consumer, source)
            else:
                _hand_over(message, source, consumer, now)
        # Only a group or a rival lane can make a step match selectors, which may take long.
        steps_left -= 1
        if not steps_left or message.group is not None or contested:
            if buffer and agenda.out_of_time():
                return False
            steps_left = agenda.stride
    return True


def _contest(
    lane: Lane, message: Message, consumer: QueueSubscription
) -> tuple[Lane, Message, QueueSubscription]:
    """Choose between the consumers of all lanes that have this message, as within one lane.

    If the chosen lane has an earlier message, the choice is made again for that one, so it ends.
    """
    while True:
        for rival in message.lanes:
            taker = rival.round_robin.taker(rival, rival.buffer[0])
            if taker is not None and precedence(taker) < precedence(consumer):
                lane, consumer = rival, taker
        if lane.buffer[0] is message:
            return lane, message, consumer
        message = lane.buffer[0]


def _give_to_another(message: Message, lane: Lane, now: float) -> None:
    """The next consumer still owes an answer for it. If no other is free, it is set aside."""
    queue = lane.queue
    for consumer in lane.round_robin.consumers:
        free = not consumer.group_lanes and consumer.refusal(message.size, queue) is None
        if free and not consumer.owes_answer_for(message):
            if message.crashes and retries.suspect(message, consumer):
                queue.isolate(message, consumer, lane)
            else:
                _hand_over(message, lane, consumer, now)
            return
    queue.cool_down(message)


def _hand_over(message: Message, lane: Lane, consumer: QueueSubscription, now: float) -> None:
    queue = lane.queue
    memory = queue.context.memory
    if len(message.lanes) == 1 and lane.serving:
        lane.buffer.popleft()
        message.lanes.clear()
    else:
        queue.take_from_lanes(message)
    lane.delivered += 1
    message.holder = consumer
    queue.in_flight += 1
    memory.in_flight += message.footprint
    waits = queue.context.latencies.queue_wait
    waits.countdown -= 1
    if not waits.countdown:
        waits.sample(max(0, now - queue.context.latencies.ready_since(message)))
    consumer.deliver(message, now)
    if queue.retains:
        history.delivered(message, consumer)
    lane.round_robin.served(consumer)
    if queue.restricted and consumer.window.by_destination is not None:
        consumer.count_against(queue, now)
    if message.group is not None:
        queue.groups.delivered(message, consumer, lane.shared)
    if not consumer.acknowledges:
        queue.remove(message, "acknowledged")
        return
    if lease := consumer.lease or queue.policy.lease:
        consumer.leases.watch(now + lease)
    if message.size > SMALL_BODY or memory.used > memory.limit:
        queue.backlog.trim(message)
