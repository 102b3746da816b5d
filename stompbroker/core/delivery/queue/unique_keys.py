"""Finds the messages that have a unique key, wherever they are, and takes them out of their queue.

The store has an index of the keys' marks. An entry here has what a read of that would miss, and
once it has been read, all of the key's messages.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from stompbroker.core.delivery.message import Message
from stompbroker.core.engine.agenda import Wait, reply_to
from stompbroker.core.engine.claims import Claims
from stompbroker.core.engine.context import Context
from stompbroker.core.ports import trailer
from stompbroker.core.ports.store import Row

if TYPE_CHECKING:
    from stompbroker.core.delivery.queue.queue import Queue

ENTRIES_KEPT = 5000

Name = tuple["Queue", bytes]  # a queue, and the mark of a key


@dataclass(slots=True)
class Entry:
    # By key. Each is a stand-in with no body, for use if the message itself is not in memory.
    messages: dict[int, Message] = field(default_factory=dict)
    complete: bool = False
    ticket: int = 0  # of the last commit that changed it and can still be withdrawn


class UniqueKeys:
    """One for all queues, so that one bound holds for its memory."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._entries: OrderedDict[Name, Entry] = OrderedDict()
        self.claims = Claims()

    # Told by the queues

    def add(self, message: Message) -> None:
        if (mark := trailer.mark_of(message.trailer)) not in (b"", trailer.SUPERSEDED):
            self._entry((message.queue, mark)).messages[message.key] = message.stand_in()

    def discard(self, message: Message) -> None:
        if entry := self._entries.get((message.queue, trailer.mark_of(message.trailer))):
            entry.messages.pop(message.key, None)

    def _entry(self, name: Name) -> Entry:
        if (entry := self._entries.get(name)) is None:
            if len(self._entries) >= ENTRIES_KEPT:
                self._evict()
                self._evict()
            entry = self._entries[name] = Entry()
        return entry

    def _evict(self) -> None:
        """The oldest entry goes if a read could bring it back, and otherwise to the end."""
        name, entry = self._entries.popitem(last=False)
        queue = name[0]
        in_store = entry.ticket <= self._context.journal.committed and all(
            key not in queue.backlog.unstored.messages and queue.has_released(key)
            for key in entry.messages
        )
        if name in self.claims or not (in_store or queue.gone):
            self._entries[name] = entry

    # For a send that has claimed the key

    def find(
        self, name: Name, upcoming: Callable[[], Iterable[bytes]]
    ) -> Generator[Wait | None, None, list[Message]]:
        """The key's messages. The `upcoming` marks share its read, if it needs one."""
        queue, journal, entry = name[0], self._context.journal, self._entry(name)
        while entry.ticket > journal.committed:
            if journal.fault is not None:
                raise journal.no_room()
            yield journal.after_next_commit
        if not entry.complete and queue.backlog.has_rows():
            known = self._entries.get
            unknown = [
                mark
                for mark in upcoming()
                if not ((each := known((queue, mark))) and each.complete)
            ]
            yield from reply_to(partial(self._read, queue, [name[1], *unknown]))
        entry.complete = True
        return self._messages(name)

    def _read(self, queue: Queue, marks: list[bytes], done: Callable[[None], None]) -> None:
        def take(rows: Sequence[Row]) -> None:
            found: dict[bytes, list[Message]] = {mark: [] for mark in marks}
            for row in self._context.journal.fresh(rows):
                message = Message.from_row(row, queue)
                found.get(trailer.mark_of(message.trailer), []).append(message)
            for mark, messages in found.items():
                entry = self._entry((queue, mark))
                entry.messages = {each.key: each.stand_in() for each in messages} | entry.messages
                entry.complete = True
            done(None)

        self._context.reads.find_unique(queue.id, marks, take)

    def _messages(self, name: Name) -> list[Message]:
        queue = name[0]
        stand_ins = () if queue.gone else self._entries[name].messages.values()
        return [queue.in_memory(each.key) or each for each in stand_ins]

    def supersede(self, name: Name) -> Callable[[], None]:
        """Remove the key's messages. One in flight stays, but is marked never to come back.

        Returns the way to undo that, if the commit fails.
        """
        queue, mark = name
        journal = self._context.journal
        removed, marked = [], []
        for message in self._messages(name):
            if message.holder is not None:
                self.discard(message)
                _set_mark(message, trailer.SUPERSEDED)
                marked.append(message)
            else:
                # A transaction's uncommitted retry would be withdrawn anyway.
                if message.sender is None or message.ticket <= journal.committed:
                    removed.append(message)
                queue.remove(message, "replaced")

        def undo() -> None:
            for message in marked:
                _set_mark(message, mark)
                if message.fate is None:
                    self.add(message)
                elif message.fate == "replaced":
                    message.mark_redelivered()
                    removed.append(message)
            for message in removed:
                queue.undo_replacement(message)

        return undo

    def changed_by(self, name: Name, ticket: int) -> None:
        """The next send with this key waits for that commit, since it may yet be withdrawn."""
        entry = self._entries[name]
        entry.ticket = max(entry.ticket, ticket)


def _set_mark(message: Message, mark: bytes) -> None:
    message.trailer = trailer.with_mark(message.trailer, mark)
    message.queue.amend(message)
