"""Applies the dedup ids and unique keys of one SEND or COMMIT, before its copies are admitted.

It claims each id and key, in order, so no other send can decide on them until it is done.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from operator import itemgetter

from stompbroker.core.broker import Broker
from stompbroker.core.connection.envelope import Envelope
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue.unique_keys import Name
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.engine.agenda import Steps, Wait
from stompbroker.core.headers import job
from stompbroker.core.ports import trailer
from stompbroker.core.ports.store import PERSISTENT
from stompbroker.core.registry.admission import Settlement
from stompbroker.core.registry.dedup import digest_of

# One read of the store serves up to this many ids or keys.
READ_AHEAD = 256

# Gives the values of a header on the SENDs to a destination that wait behind the present frame.
Upcoming = Callable[[str, str], Iterable[str]]


@dataclass
class _KeyChange:
    """What the sends with one key to one queue ask for, in their order."""

    envelope: Envelope
    sends: list[tuple[job.UniqueMode, Message | None]] = field(default_factory=list)
    heirs: list[Message] = field(default_factory=list)  # replace its messages from another queue


class Screening:
    def __init__(self, broker: Broker, upcoming: Upcoming) -> None:
        self._context = broker.context
        self._directory = broker.directory
        self._dedup, self._unique_keys = broker.dedup, broker.unique_keys
        self._upcoming = upcoming
        self._releases: list[Callable[[], None]] = []
        self._new_ids: dict[bytes, float] = {}  # each with its window
        self._changes: dict[Name, _KeyChange] = {}
        self._superseded: list[Name] = []
        self._undoings: list[Callable[[], None]] = []
        self._settlement = Settlement(self._apply, self._undo)
        self.dropped = 0  # copies and destinations, as duplicates

    def release(self) -> None:
        for release in self._releases:
            release()

    # Dedup ids

    def drop_duplicates(
        self, envelopes: Sequence[Envelope], routes: list[list[Destination]]
    ) -> Steps:
        """Takes out of each route the destinations that have had its envelope's id."""
        first: dict[bytes, tuple[int, Destination]] = {}
        for place, envelope in enumerate(envelopes):
            for destination in routes[place] if envelope.dedup_id is not None else ():
                if destination.policy.dedup_window is not None:
                    digest = digest_of(destination, envelope.dedup_id or "")
                    if first.setdefault(digest, (place, destination))[0] != place:
                        self._drop(routes, place, destination)
            yield None
        digests = sorted(first)
        for done, digest in enumerate(digests, 1):
            yield from self._dedup.claims.take(digest)
            self._releases.append(partial(self._dedup.claims.release, digest))
            place, destination = first[digest]
            ahead = partial(self._ids_ahead, digests, done, envelopes[place], destination)
            if (yield from self._dedup.is_duplicate(digest, ahead)):
                self._drop(routes, place, destination)
            elif (window := destination.policy.dedup_window) is not None:
                self._new_ids[digest] = window
            yield None

    def _drop(self, routes: list[list[Destination]], place: int, destination: Destination) -> None:
        routes[place] = [each for each in routes[place] if each is not destination]
        destination.duplicates += 1
        self.dropped += 1

    def _ids_ahead(
        self, digests: list[bytes], done: int, envelope: Envelope, destination: Destination
    ) -> Iterator[bytes]:
        later = self._upcoming(envelope.destination, job.DEDUP_ID)
        others = (digest_of(destination, dedup_id) for dedup_id in later)
        return islice(chain(digests[done : done + READ_AHEAD], others), READ_AHEAD)

    # Unique keys

    def take_copies(
        self, envelope: Envelope, destination: Destination, copies: list[Message]
    ) -> Steps:
        """Note the copies that sending a unique key there has made. A cancel loses them."""
        mode = envelope.unique_mode
        for copy in copies:
            if isinstance(queue := copy.destination, Queue) and not queue.holds_dead_letters:
                self._change(queue, envelope).sends.append((mode, copy))
            yield None
        # What is scheduled for a topic waits in a queue of its own.
        schedule = self._directory.schedule_of(destination)
        scheduled = bool(copies) and copies[-1].destination is schedule
        if mode == "cancel":
            copies.clear()
        if schedule is not None and mode != "keep" and not scheduled:
            self._displace(schedule, envelope, copies)
        elif scheduled and mode == "replace" and isinstance(destination, Topic):
            for feed in list(destination.feeds.candidates(copies[-1])):
                if feed.selects(copies[-1]) and not feed.queue.holds_dead_letters:
                    self._displace(feed.queue, envelope, copies)
                yield None

    def _displace(self, queue: Queue, envelope: Envelope, copies: list[Message]) -> None:
        """The queue loses the key's messages to copies that wait elsewhere."""
        change = self._change(queue, envelope)
        change.sends.append(("cancel", None))
        change.heirs += copies

    def _change(self, queue: Queue, envelope: Envelope) -> _KeyChange:
        return self._changes.setdefault((queue, envelope.mark), _KeyChange(envelope))

    def enforce_keys(self, copies: list[Message]) -> Generator[Wait | None, None, list[Message]]:
        """Returns the copies that remain."""
        names = sorted(self._changes, key=lambda name: (name[0].id, name[1]))
        unwanted: set[Message] = set()
        for done, name in enumerate(names, 1):
            yield from self._unique_keys.claims.take(name)
            self._releases.append(partial(self._unique_keys.claims.release, name))
            present = yield from self._unique_keys.find(
                name, partial(self._keys_ahead, names, done)
            )
            self._decide(name, present, unwanted)
            yield None
        return [copy for copy in copies if copy not in unwanted] if unwanted else copies

    def _keys_ahead(self, names: list[Name], done: int) -> Iterator[bytes]:
        queue, _ = name = names[done - 1]
        own = (each for each in names[done : done + READ_AHEAD] if each[0] is queue)
        later = self._upcoming(self._changes[name].envelope.destination, job.UNIQUE_KEY)
        return islice(chain(map(itemgetter(1), own), map(trailer.mark_for, later)), READ_AHEAD)

    def _decide(self, name: Name, present: list[Message], unwanted: set[Message]) -> None:
        queue, wall = name[0], self._context.clock.wall()
        waiting = [message for message in present if message.holder is None]
        taken = any(message.due or not message.expired(wall) for message in waiting)
        lasting = any(message.durability for message in present)
        newest, supersedes = None, False
        for mode, copy in self._changes[name].sends:
            if mode == "keep" and taken and copy is not None:
                unwanted.add(copy)
                queue.duplicates += 1
                self.dropped += 1
                continue
            if newest is not None:
                unwanted.add(newest)
                lasting = lasting or bool(newest.durability)
                queue.replaced += 1
            supersedes, taken = True, mode != "cancel"
            newest = copy if taken else None
        for heir in (newest, *self._changes[name].heirs) if lasting else ():
            if heir is not None and not heir.durability and heir.destination.spills:
                heir.make_persistent(PERSISTENT)
        if supersedes:
            self._superseded.append(name)
            settlement = self._settlement
            settlement.count += len(present)
            settlement.stored = settlement.stored or lasting
            for message in waiting:
                settlement.count_leaving(message)
                settlement.freed += message.row_size if message.stored else 0

    # Taking effect

    def settlement(self, answers: Settlement | None) -> Settlement:
        """Its own changes, joined with the answers of the transaction if there is one."""
        own = self._settlement
        own.count += len(self._new_ids)
        own.stored = own.withdrawable = own.stored or bool(self._new_ids)
        if answers is None:
            return own

        def undo() -> None:
            answers.undo()
            own.undo()

        return replace(
            own,
            apply=partial(_apply_both, own, answers),
            undo=undo,
            count=own.count + answers.count,
            stored=own.stored or answers.stored,
            moving=answers.moving,
            freed=own.freed + answers.freed,
            leaving=own.leaving + answers.leaving,
            leaving_bytes=own.leaving_bytes + answers.leaving_bytes,
        )

    def _apply(self, tie: Callable[[Message], None]) -> Steps:
        for digest, window in self._new_ids.items():
            self._dedup.add(digest, window)
            yield None
        for name in self._superseded:
            self._undoings.append(self._unique_keys.supersede(name))
            yield None

    def _undo(self) -> None:
        for undo in self._undoings:
            undo()

    def note_ticket(self, ticket: int) -> None:
        """The sends were accepted, and can be withdrawn until this commit."""
        for name in self._superseded:
            self._unique_keys.changed_by(name, ticket)


def _apply_both(first: Settlement, second: Settlement, tie: Callable[[Message], None]) -> Steps:
    yield from first.apply(tie)
    yield from second.apply(tie)
