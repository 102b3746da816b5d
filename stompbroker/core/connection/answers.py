"""ACK and NACK, outside a transaction."""

from collections.abc import Iterable

from stompbroker.core.delivery.message import SMALL_BODY, Message
from stompbroker.core.delivery.queue.returns import dispatch_suspended
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.engine.agenda import Steps, Wait
from stompbroker.core.headers.job import Rejection

# Writing a body costs the store about this many times as much as deleting it.
WRITE_TO_DELETE = 16


def acknowledge(subscription: Subscription, token: str) -> Steps | None:
    """One delivery is settled at once. A cumulative ACK of more takes steps."""
    window = subscription.window
    if subscription.cumulative and next(iter(window.held)) != token:
        return _acknowledge_many(subscription, token)
    delivery = window.take(token)
    subscription.note_answer(delivery, 1)
    subscription.settle(message := delivery[0])
    if message.size > SMALL_BODY and (wait := _pace_delete(subscription, message)):
        return _waiting(wait)
    return None


def _pace_delete(subscription: Subscription, message: Message) -> Wait | None:
    """Only a large body costs the store more to delete than its ACK costs to handle."""
    if message.stored and message.size > SMALL_BODY:
        share = 1 if message.destination.retains else WRITE_TO_DELETE
        return subscription.context.journal.pace(message.size // share)
    return None


def _waiting(wait: Wait) -> Steps:
    yield wait


def _acknowledge_many(subscription: Subscription, token: str) -> Steps:
    messages = _take(subscription, subscription.covered_by(token))
    with dispatch_suspended(_queued(subscription, messages)):
        for message in messages:
            subscription.settle(message)
            yield _pace_delete(subscription, message)


def reject(subscription: Subscription, token: str, rejection: Rejection) -> Steps:
    """If the store has no room for the retries or dead letters, nothing changes."""
    journal = subscription.context.journal
    tokens = subscription.covered_by(token)
    covered = _queued(subscription, (subscription.held[each][0] for each in tokens))
    yield from journal.wait_to_move(size := sum(message.row_size for message in covered))
    messages = _take(subscription, tokens)
    journal.reserved += size
    with dispatch_suspended(covered):
        for message in messages:
            journal.reserved -= message.row_size if covered else 0
            subscription.reject(message, rejection)
            yield journal.pace(message.size) if covered else None


def _take(subscription: Subscription, tokens: list[str]) -> list[Message]:
    return [delivery[0] for _, delivery in subscription.take(tokens)]


def _queued(subscription: Subscription, messages: Iterable[Message]) -> list[Message]:
    """Topic subscribers and browsers hold only a note of what they were sent."""
    return list(messages) if isinstance(subscription, QueueSubscription) else []
