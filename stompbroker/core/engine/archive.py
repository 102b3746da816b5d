"""The core's way to the archive: reading it in slices, and changing it through the journal."""

from collections.abc import Callable, Generator, Sequence
from functools import partial

from stompbroker.core.engine.agenda import Wait, reply_to
from stompbroker.core.engine.journal import Journal
from stompbroker.core.engine.reads import Reads
from stompbroker.core.ports import trailer
from stompbroker.core.ports.archive import ArchivePage, ArchiveScan


class Archive:
    def __init__(self, journal: Journal, reads: Reads) -> None:
        self._journal = journal
        self._reads = reads

    def scan(self, scan: ArchiveScan, done: Callable[[ArchivePage], None]) -> None:
        """A first slice shows all that was settled before the call, unless commits are failing."""
        read = partial(self._reads.scan_archive, scan, done)
        self._after(self._journal.archive_ticket if scan.after is None else 0, read)

    def read(self, scan: ArchiveScan) -> Generator[Wait, None, ArchivePage]:
        return reply_to(partial(self.scan, scan))

    def load_bodies(
        self, positions: Sequence[int], done: Callable[[dict[int, bytes]], None]
    ) -> None:
        """Messages that have gone are left out."""
        self._reads.load_archived_bodies(positions, done)

    def note(self, position: int, event: trailer.Event) -> None:
        notes = self._journal.change_archive().notes
        notes[position] = b"%b\t%b" % (notes.get(position, b""), trailer.record_of(event))

    def erase(self, position: int) -> None:
        self._journal.change_archive().erased.add(position)

    def _after(self, ticket: int, callback: Callable[[], None]) -> None:
        if ticket <= self._journal.committed or self._journal.fault is not None:
            callback()
        else:
            self._journal.after_next_commit(partial(self._after, ticket, callback))
