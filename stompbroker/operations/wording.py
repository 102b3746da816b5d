"""Numbers and names as an operator reads them."""

from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.headers.flow import Refusal
from stompbroker.operations.names import consumer_id
from stompbroker.phrases import ago, counted, duration, moment, rate, size
from stompbroker.selector.errors import one_line

__all__ = [
    "ago",
    "counted",
    "duration",
    "line",
    "moment",
    "owes_oldest",
    "rate",
    "refusal",
    "size",
    "who",
]


def line(text: str) -> str:
    return one_line(" ".join(text.splitlines()), 200)


def who(subscription: Subscription) -> str:
    connection = subscription.connection
    known_as = connection.client_id or connection.details.get("peer")
    return f"{consumer_id(subscription)}{f' ({one_line(known_as)})' if known_as else ''}"


def owes_oldest(subscription: Subscription) -> bool:
    """Whether the lease of its oldest unanswered delivery has expired."""
    oldest = next(iter(subscription.held.values()), None)
    of_queue = isinstance(subscription, QueueSubscription)
    return of_queue and oldest is not None and not subscription.holds(oldest[0])


def refusal(reason: Refusal, subscription: Subscription, queue: Queue | None = None) -> str:
    """Say in a sentence why a subscription takes no more messages."""
    match reason:
        case Refusal.STARTING:
            return "Its SUBSCRIBE is not yet confirmed."
        case Refusal.PAUSED:
            return "The queue is paused."
        case Refusal.EXCLUSIVE:
            return "Another consumer has the queue exclusively."
        case Refusal.ISOLATING:
            return "A message that may have killed other consumers goes to its connection alone."
        case Refusal.NOT_PULLING:
            never = "" if subscription.pulls else ", and it has never pulled"
            return f"Its prefetch is 0, so it gets messages only while it pulls{never}."
        case Refusal.WINDOW if subscription.refusal() is not Refusal.WINDOW:
            if queue is not None and not queue.max_prefetch:
                return "It takes this queue's messages one at a time, since they have a lease."
            return "It holds as many of this queue's messages as max_prefetch allows."
        case Refusal.WINDOW if owes_oldest(subscription):
            return (
                "It has let a lease expire, and that delivery keeps a place in its window of "
                f"{subscription.prefetch:,} until it answers."
            )
        case Refusal.WINDOW:
            held = counted(len(subscription.held), "unacknowledged message")
            return f"It holds {held}, and its prefetch is {subscription.prefetch:,}."
        case Refusal.BYTE_WINDOW:
            if not (window := subscription.window_size):
                return "Its byte window is 0, one message at a time, and it holds one."
            held = size(subscription.held_bytes)
            return f"It holds {held}, which leaves too little of its {size(window)} window."
        case Refusal.RATE:
            own = subscription.refusal() is Refusal.RATE
            most = subscription.max_rate if own or queue is None else queue.policy.max_rate
            return f"It is limited to {most:g} a second." if most else "A queue limits its rate."
        case Refusal.SOCKET:
            return "It is not reading its socket fast enough."
