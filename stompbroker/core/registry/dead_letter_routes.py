"""Dead letters of a queue that was declared with an exchange for them.

They may die again where they arrive, which is how applications build their own retries. One that
is for a topic passes through the topic's schedule, where the copies are made as for any send.
"""

from stompbroker.core.delivery.message import FIRST_DELIVERY, Message
from stompbroker.core.delivery.queue.retries import Death
from stompbroker.core.headers import routing_keys, schedule
from stompbroker.core.ports.declaration import DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY
from stompbroker.core.registry.directory import Directory

# The ids of the queues that it has died in since a consumer last rejected it.
PASSED = "stompbroker.died-in"


def dead_letter_for(directory: Directory, message: Message, death: Death) -> Message | None:
    """The copy that takes its place. None if it would only go round in a circle."""
    queue, headers = message.queue, message.headers
    source, key = routing_keys.published_to(headers["destination"])
    exchange = queue.record.options[DEAD_LETTER_EXCHANGE]
    key = queue.record.options.get(DEAD_LETTER_KEY, key)
    passed = [] if death == "rejected" else headers.get(PASSED, "").split()
    if f"{queue.id:x}" in passed:
        return None
    passed += [] if death == "rejected" else [f"{queue.id:x}"]
    changes = {
        **FIRST_DELIVERY,
        "destination": routing_keys.destination_for(exchange, key),
        "expires": "0",
        "expiration": None,
        "original-destination": queue.address,
        PASSED: " ".join(passed) or None,
    }
    facts = {"queue": queue.label.split("/", 2)[2], "reason": death, "exchange": source}
    for name, value in facts.items():
        changes[f"x-first-death-{name}"] = headers.get(f"x-first-death-{name}", value)
        changes[f"x-last-death-{name}"] = value
    if not exchange:
        target = directory.queue(routing_keys.literal(key))
        return None if f"{target.id:x}" in passed else message.copy(target, changes)
    waiting = directory.schedule_for(directory.topic(routing_keys.topic_for(exchange, key)))
    timeline = queue.context.timeline
    now = timeline.as_delay(int(timeline.wall()))
    return message.copy(waiting, {**changes, schedule.DELAY: "0"}, now)
