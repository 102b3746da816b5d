"""A SQLite store's use of its disk.

A delete needs space too: it is written to the WAL, and the WAL can be used again only after its
pages have been copied into the file. So sends stop well before the disk is full, and in case
another program fills it, the lock file holds enough for that copy.
"""

import os
import resource
import sqlite3

from stompbroker.store.backend import Backend
from stompbroker.store.errors import NoRoom, StoreError
from stompbroker.store.space import UNLIMITED, Limit, Usage
from stompbroker.store.sqlite.lock import LockFile

BUSY_MILLISECONDS = 5000
DISK_FULL = "the store's disk is full"
LEAST_WAL, USUAL_WAL, LONG_WAL = 128 << 10, 4 << 20, 16 << 20
MANY_LARGE_COMMITS = 100
MOST_KEPT_FREE = 32 << 20
SHRINK_PAGES = 512
# While commits arrive, free pages are soon used again, and shrinking would slow the commits.
# So the file then shrinks only if it is this many times too large at this many checks in a row.
BUSY_SHRINK_RATIO, BUSY_SHRINK_CHECKS = 16, 20

_PAGES = "SELECT page_count << 32 | freelist_count FROM pragma_page_count, pragma_freelist_count"


def file_size_limit() -> int:
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return UNLIMITED if limit == resource.RLIM_INFINITY else limit


class Disk:
    def __init__(self, store: Backend, lock: LockFile, max_size: int | None) -> None:
        self._store = store
        self._lock = lock
        self._path = os.path.realpath(store.label)
        self._max_size = max_size or UNLIMITED
        self._page: int = store.execute("PRAGMA page_size")[0][0]
        disk = lock.measure_disk()
        self._disk_size = disk.f_blocks * disk.f_frsize or UNLIMITED
        self._file_limit = 0
        self._large_commits = 0
        self._used = self._free = self._wal = 0
        self._shrinking = self._scrubbing = False
        self._sparse_checks = 0

    def measure(self) -> Usage:
        if self._lock.is_removed():
            raise StoreError(f"the lock file of the store {self._store.label} has been removed")
        limit = self.follow_file_limit()
        self._count_pages()
        limits = [self._disk_limit()] if self._disk_size != UNLIMITED else []
        if limit != UNLIMITED:
            left = limit - limit // 8 - self._used
            shortage = f"the store has reached the process's file size limit of {limit} bytes"
            limits.append(Limit(left, left // 2, shortage))
        return Usage(self._used, limits)

    def follow_file_limit(self) -> int:
        """Adapts to `ulimit -f`. Each write calls this: a page past the limit blocks the WAL."""
        if self._file_limit != (limit := file_size_limit()):
            self._apply_limits(limit)
        return limit

    def note_large_body(self) -> None:
        """A checkpoint copies a page once however often it was reused, so a long WAL writes less.

        That needs a larger reserve, which the many stores that hold small messages are spared.
        """
        self._large_commits += 1
        if self._large_commits == MANY_LARGE_COMMITS:
            self._apply_limits(self._file_limit)
            self.measure()

    def make_room(self, use_reserve: bool) -> None:
        if use_reserve:
            self._lock.reserve(0)
        self._checkpoint()

    def shrink(self, busy: bool) -> bool:
        sparse = self._free > max(self._wal // 4, self._used * (BUSY_SHRINK_RATIO if busy else 1))
        self._sparse_checks = self._sparse_checks + 1 if sparse else 0
        if self._shrinking or self._sparse_checks > (BUSY_SHRINK_CHECKS if busy else 0):
            self._vacuum()
            self._shrinking = self._free > 0
            if not self._shrinking:
                self._checkpoint()  # The file gets shorter only at a checkpoint.
            return self._shrinking or self._scrubbing
        if not busy and self._wal_is_too_large() and self._checkpoint():
            self._store.execute("PRAGMA busy_timeout = 0")  # Do not wait for a running backup.
            try:
                [(blocked, _, _)] = self._store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                self._scrubbing = self._scrubbing and bool(blocked)
            finally:
                self._store.execute(f"PRAGMA busy_timeout = {BUSY_MILLISECONDS}")
        return False

    def _wal_is_too_large(self) -> bool:
        return self._scrubbing or _size_of(f"{self._path}-wal") > 2 * self._wal

    def scrub(self) -> None:
        """Free pages and the WAL still hold what was deleted."""
        self._shrinking = self._scrubbing = True

    def release(self) -> None:
        """Gives the file's free pages back to the disk."""
        self._count_pages()
        for _ in range(-(-self._free // (SHRINK_PAGES * self._page))):
            self._vacuum()
            self._checkpoint()

    def _vacuum(self) -> None:
        try:
            # `execute` would stop after the first page.
            self._store.connection.executescript(f"PRAGMA incremental_vacuum({SHRINK_PAGES})")
        except sqlite3.Error as error:
            raise self._store.translate_error(error) from error
        self._count_pages()

    def _apply_limits(self, file_limit: int) -> None:
        self._file_limit = file_limit
        smallest = min(self._max_size // 4, file_limit // 4, self._disk_size // 32)
        most = LONG_WAL if self._large_commits >= MANY_LARGE_COMMITS else USUAL_WAL
        self._wal = max(LEAST_WAL, min(smallest, most))
        # A page past the limit would fit the WAL but never the file, and block all that follows.
        most_pages = min((file_limit - file_limit // 32) // self._page, (1 << 30) - 1)
        self._store.execute(f"PRAGMA max_page_count = {max(most_pages, 1)}")
        self._store.execute(f"PRAGMA wal_autocheckpoint = {self._wal // self._page}")
        self._store.execute(f"PRAGMA journal_size_limit = {2 * self._wal}")

    def _count_pages(self) -> None:
        pages, free = divmod(self._store.execute(_PAGES)[0][0], 1 << 32)
        self._used, self._free = (pages - free) * self._page, free * self._page

    def _disk_limit(self) -> Limit:
        disk = self._lock.measure_disk()
        reserve = min(2 * self._wal, self._file_limit)
        kept_free = min(MOST_KEPT_FREE, self._disk_size // 8)
        only_in_wal = max(self._used + self._free - _size_of(self._path), 0)
        spare = disk.f_bavail * disk.f_frsize - only_in_wal - (reserve - self._lock.reserved)
        if self._lock.reserved != reserve and spare > kept_free // 2:
            self._lock.reserve(reserve)
        left = spare - kept_free + self._free
        # New rows are written twice, and the WAL cannot use the file's free pages.
        return Limit(left, min(left // 2, spare - kept_free // 2), DISK_FULL)

    def _checkpoint(self) -> bool:
        """True if the whole WAL is now in the file, so that the next write starts it afresh."""
        try:
            _, frames, copied = self._store.execute("PRAGMA wal_checkpoint(PASSIVE)")[0]
        except NoRoom:
            return False
        return bool(frames == copied)


def _size_of(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
