"""What has happened to one message, over all its copies, live and archived."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter

from stompbroker.core.broker import Broker
from stompbroker.core.engine.agenda import reply_to
from stompbroker.core.errors import quoted
from stompbroker.core.ports import trailer
from stompbroker.operations import names
from stompbroker.operations.archive.criteria import Criteria
from stompbroker.operations.archive.hits import Hit, archived_hit
from stompbroker.operations.archive.live import LiveSearch
from stompbroker.operations.archive.snapshots import Filter, Timeline, TimelineEvent
from stompbroker.operations.errors import NotFound
from stompbroker.operations.inspect.messages import SHOWN, SHOWN_UP_TO, identity
from stompbroker.operations.thread_call import Work

MOST_COPIES = 500
# A message may take a new place while it is sought, so the search returns to the newest places.
LIVE_PASSES = 3


def timeline(broker: Broker, message_id: str) -> Work[Timeline]:
    hits = yield from _copies(broker, message_id)
    first, body = hits[0].copy, None
    if first.size <= SHOWN_UP_TO:
        body = yield from _any_body(broker, hits)
    events: list[TimelineEvent] = []
    inferred = False
    for hit in sorted(hits[:MOST_COPIES], key=attrgetter("arrival")):
        noted = list(_noted(hit))
        if not noted or noted[0].event not in ("sent", "replayed"):
            events += _inferred(hit, noted[0].at if noted else None)
            inferred = True
        events += noted
        yield None
    return Timeline(
        id=message_id,
        items=tuple(sorted(events, key=attrgetter("at"))),
        copies=tuple(hit.copy for hit in hits[:MOST_COPIES]),
        more_copies=len(hits) > MOST_COPIES,
        inferred=inferred,
        headers=first.headers,
        size=first.size,
        body=(body or b"")[:SHOWN],
        cut=first.size > (0 if body is None else SHOWN),
    )


def whole_body(broker: Broker, message_id: str) -> Work[bytes]:
    if (body := (yield from _any_body(broker, (yield from _copies(broker, message_id))))) is None:
        raise _unknown(message_id)
    return body


def _unknown(message_id: str) -> NotFound:
    return NotFound(
        f"there is no message {quoted(message_id)} in any queue or in the archive; "
        "a settled message is kept only where retain is set, and only for that long"
    )


def _copies(broker: Broker, message_id: str) -> Work[list[Hit]]:
    criteria = Criteria(Filter(), broker.settings.limits, message_id)
    live: dict[tuple[str, str], Hit] = {}
    floor = 0
    for _ in range(LIVE_PASSES):
        top = next(broker.context.sequence)
        search = LiveSearch(broker, criteria, top, floor)
        while not search.finished and len(live) <= MOST_COPIES:
            live.update((_place(hit), hit) for hit in (yield from search.read(MOST_COPIES)))
        if live or next(broker.context.sequence) == top + 1:
            break
        floor = top
    archived: list[Hit] = []
    scan = criteria.archive_scan()
    while len(archived) <= MOST_COPIES:
        page = yield from broker.context.archive.read(scan)
        for row in page.rows:
            if hit := (yield from archived_hit(criteria, row)):
                archived.append(hit)
                # It was settled between the two searches.
                if (twin := live.get(_place(hit))) and twin.copy.enqueued_at == row.enqueued / 1000:
                    del live[_place(hit)]
            yield None
        if page.reached is None:
            break
        scan = scan._replace(after=page.reached)
    if not (live or archived):
        raise _unknown(message_id)
    return [*live.values(), *archived]


def _place(hit: Hit) -> tuple[str, str]:
    return hit.copy.destination, identity(hit.copy.headers)


def _any_body(broker: Broker, hits: list[Hit]) -> Work[bytes | None]:
    """All copies have the same body, but any of them may have gone by now."""
    context = broker.context
    for copy, _, key, _ in hits:
        if copy.preview is not None and len(copy.preview) == copy.size:
            return copy.preview
        if copy.archived:
            load = partial(context.archive.load_bodies, [key])
        elif (queue := broker.directory.queues.get(copy.destination)) is None:
            continue
        elif (message := queue.in_memory(key)) is not None and message.body is not None:
            return message.body
        else:
            load = partial(context.reads.load_bodies, queue.id, [key])
        bodies: dict[int, bytes] = yield from reply_to(load)
        if bodies:
            return bodies[key]
    return None


def _noted(hit: Hit) -> Iterator[TimelineEvent]:
    noted = trailer.events_in(hit.trailer, hit.copy.destination)
    for at, event, address, by, connection, detail in noted:
        queue = names.queue_name_at(address)
        yield TimelineEvent(at / 1000, event, queue, by or None, connection or None, detail or None)


def _inferred(hit: Hit, first_noted: float | None) -> Iterator[TimelineEvent]:
    """Without `retain` no events are noted, but the message itself shows some of them."""
    copy, headers = hit.copy, hit.copy.headers
    cause = headers.get("dlqDeliveryFailureCause")
    origin = headers.get("original-subscription") or headers.get("original-destination", "")
    queue = names.queue_name_at(origin) if cause and origin.count("/") > 1 else copy.queue
    failures, sent = trailer.failures_in(hit.trailer), copy.enqueued_at
    # The arrival of a dead letter, or of its retry, is not its send. But a sender may put any time
    # in `timestamp`, so that counts only then.
    if cause or (failures and failures[0].at / 1000 < sent):
        sent = min(sent, int(headers["timestamp"]) / 1000)
    sent = min(sent, first_noted or sent, *(each.at / 1000 for each in failures))
    yield TimelineEvent(sent, "sent", queue, None, copy.id.partition("-")[0], None)
    if first_noted is not None:
        return
    for at, consumer, reason in failures:
        yield TimelineEvent(at / 1000, "rejected", queue, None, consumer, reason)
    if cause:
        detail = f"to {copy.destination}: {cause}"
        yield TimelineEvent(copy.enqueued_at, "dead-lettered", queue, None, None, detail)
