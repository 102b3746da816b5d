"""What a check reports."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.operations.statistics.scans import Example

# Each of these says why messages wait, so `overdue` is not raised beside it.
EXPLAINING = (
    "starved-selector",
    "blocked-behind-page",
    "unmatched-messages",
    "redelivery-loop",
    "no-consumer",
    "hoarding-consumer",
    "stalled-consumer",
    "idle-puller",
    "dead-letters",
)
# A queue fills up, and its messages expire, because they are stuck.
AFTER_STUCK = (*EXPLAINING, "overdue")
# Consumers keep coming and going because they get nothing, or fail on what they get.
AFTER_VISITS = ("starved-selector", "redelivery-loop")


@dataclass(slots=True)
class Finding:
    """A condition that holds now."""

    kind: str
    destination: Destination | None
    # This returns the summary and the advice. It is called only if the warning is shown.
    words: Callable[[], tuple[str, str]]
    # Findings of one kind, destination and subject are timed together, whoever the consumer is.
    subject: Hashable = None
    consumer: Subscription | None = None
    example: Example | None = None
    certain: bool = True  # An uncertain finding is timed, but does not yet become a warning.
    # If a warning of one of these kinds stands on the destination, this one follows from it.
    follows: tuple[str, ...] = ()
    cause: str | None = None
    wildcard: str | None = None  # Its consumers are the cause, here and perhaps in other queues.
    since: float | None = None  # If it is given, the finding is a warning at once.
