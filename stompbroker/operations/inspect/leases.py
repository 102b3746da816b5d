"""What a consumer's window says about its leases.

A delivery whose lease has expired stays in the window until it is answered. The consumer owes that
answer, but no longer holds the message.
"""

from math import inf

from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.window import Delivery
from stompbroker.operations.thread_call import Work, total
from stompbroker.operations.times import to_wall


def expired(each: Subscription) -> int:
    return each.leases_expired if isinstance(each, QueueSubscription) else 0


def has_expired(each: Subscription, delivery: Delivery) -> bool:
    return isinstance(each, QueueSubscription) and not each.holds(delivery[0])


def count_owed(each: Subscription) -> Work[int]:
    if not expired(each):
        return 0
    return (yield from total(each.held.values(), lambda delivery: has_expired(each, delivery)))


def length(each: Subscription) -> float | None:
    """Of a consumer of several queues, only the one that it asked for."""
    if not isinstance(each, QueueSubscription) or not each.acknowledges:
        return None
    only = next(iter(each.joined), None) if each.window.by_destination is None else None
    return each.lease_for(only) if only else each.lease


def ends_at(each: Subscription, delivery: Delivery) -> float | None:
    """In epoch seconds. None if it has no lease, or that has expired."""
    if not isinstance(each, QueueSubscription) or not each.lease_for(delivery[0].destination):
        return None
    end = each.leases.ends_at(delivery)
    return None if end == inf else to_wall(each.context.clock, end)
