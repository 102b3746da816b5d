"""The kinds of warning. They are here because `ignore_warnings` names them."""

# The most serious come first: the whole broker, then stuck messages, lost ones, and waste.
KINDS = (
    "store-pressure",
    "slow-store",
    "no-consumer",
    "starved-selector",
    "blocked-behind-page",
    "unmatched-messages",
    "stalled-consumer",
    "idle-puller",
    "redelivery-loop",
    "overdue",
    "queue-full",
    "messages-dropped",
    "foreign-dialect",
    "slow-subscriber",
    "hoarding-consumer",
    "memory-pressure",
    "busy-broker",
    "dead-letters",
    "empty-polling",
    "selector-churn",
)
BROKER_KINDS = ("store-pressure", "slow-store", "memory-pressure", "busy-broker")
DESTINATION_KINDS = tuple(kind for kind in KINDS if kind not in BROKER_KINDS)
