"""The thread that owns the database, and the order in which it works.

While it is idle and the disk is fast, it lends the database to the broker's thread for a small
commit, which is then done sooner than two threads could wake each other.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, ClassVar

from stompbroker.core.ports.archive import ArchiveLimits, ArchivePage, ArchiveScan
from stompbroker.core.ports.store import Batch, LivePage, LiveScan, Page, Row, Scan, Sweep, Swept
from stompbroker.store.database import Database
from stompbroker.store.errors import StoreError

log = logging.getLogger(__name__)

# Chores are looked for this often, which also keeps the lock and `room` fresh.
TICK_SECONDS = 0.25
# The idle stores of a process share about this many ticks a second, down to the longest tick.
IDLE_TICKS, LONGEST_TICK = 40, 2.0
# While there is other work, a chore is followed by this many times its own length without one.
REST_PER_CHORE = 0.5
BUSY_SECONDS = 1.0
# A commit is small up to this many rows and bytes of bodies.
SMALL_ROWS, SMALL_BYTES = 8, 16 * 1024
# The disk is fast while small commits take less than this many seconds, on a moving average.
FAST_COMMIT = 0.001

_Job = tuple[Callable[[Any], Any], Any, Callable[[Any], None]]
# Soon calls the first function on the broker's thread, if that can be spared, and then the second.
StepOut = Callable[[Callable[[], None], Callable[[], None]], None]


class StoreThread:
    """The core's `Store`. `post` hands a function to the broker's thread, keeping the order."""

    _running: ClassVar[set["StoreThread"]] = set()

    def __init__(
        self,
        database: Database,
        post: Callable[[Callable[[], None]], None],
        on_lost: Callable[[str], None],
        step_out: StepOut | None = None,
    ) -> None:
        self._database = database
        self._space = database.space
        self._post = post
        self._on_lost = on_lost
        self._step_out = None if database.shared else step_out
        self._in_use = threading.Lock()  # held by the thread that uses the database
        self._commit_seconds = FAST_COMMIT
        self._committed_at = 0.0
        self._failure: Exception | None = None  # of a commit on the broker's thread
        self._replies: deque[Callable[[], None]] = deque()  # in the order of the work
        self._commits: deque[_Job] = deque()
        self._reads: deque[_Job] = deque()
        self._limits: deque[ArchiveLimits] = deque(maxlen=1)
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._closing = self._ended = False
        self._thread = threading.Thread(target=self._run, name="store", daemon=True)
        self._thread.start()

    @property
    def size(self) -> int:
        return self._space.size

    @property
    def archive_size(self) -> int:
        return self._space.archive_size

    @property
    def capacity(self) -> int | None:
        return self._space.capacity

    @property
    def room(self) -> int:
        return self._space.room

    @property
    def headroom(self) -> int:
        return self._space.headroom

    @property
    def shortage(self) -> str:
        return self._space.shortage

    def holds_lock(self) -> bool:
        return not self._ended and self._database.holds_lock()

    def commit(self, batch: Batch, done: Callable[[str | None], None]) -> None:
        small = _is_small(batch)
        job = self._timed_commit if small else self._database.commit, batch, done
        if small and self._step_out is not None and self._commit_seconds < FAST_COMMIT:
            self._commits.append(job)
            self._step_out(self._commit_if_idle, self._follow_up)
        else:
            self._ask(self._commits, job)

    def scan(self, scan: Scan, done: Callable[[Page], None]) -> None:
        self._ask(self._reads, (self._database.scan, scan, done))

    def search(self, scan: LiveScan, done: Callable[[LivePage], None]) -> None:
        self._ask(self._reads, (self._database.search, scan, done))

    def sweep(self, sweep: Sweep, done: Callable[[Swept], None]) -> None:
        self._ask(self._reads, (self._database.try_sweep, sweep, done))

    def load_bodies(self, keys: Sequence[int], done: Callable[[dict[int, bytes]], None]) -> None:
        self._ask(self._reads, (self._database.load_bodies, keys, done))

    def find_unique(
        self, queue: int, marks: Sequence[bytes], done: Callable[[Sequence[Row]], None]
    ) -> None:
        self._ask(self._reads, (partial(self._database.find_unique, queue), marks, done))

    def find_ids(
        self,
        generations: Sequence[int],
        digests: Sequence[bytes],
        done: Callable[[dict[bytes, int]], None],
    ) -> None:
        self._ask(self._reads, (partial(self._database.find_ids, generations), digests, done))

    def load_id_prefixes(self, generation: int, done: Callable[[bytes], None]) -> None:
        self._ask(self._reads, (self._database.load_id_prefixes, generation, done))

    def scan_archive(self, scan: ArchiveScan, done: Callable[[ArchivePage], None]) -> None:
        self._ask(self._reads, (self._database.scan_archive, scan, done))

    def load_archived_bodies(
        self, positions: Sequence[int], done: Callable[[dict[int, bytes]], None]
    ) -> None:
        self._ask(self._reads, (self._database.load_archived_bodies, positions, done))

    def archived_destinations(self, done: Callable[[dict[str, int]], None]) -> None:
        self._ask(self._reads, (lambda _: self._database.archived_destinations(), None, done))

    def limit_archive(self, limits: ArchiveLimits) -> None:
        self._limits.append(limits)

    def limit_size(self, max_size: int | None, done: Callable[[bool], None]) -> None:
        self._ask(self._reads, (self._space.limit, max_size, done))

    def close(self) -> None:
        """Finishes the commits that wait, drops the reads, and closes the database."""
        self._closing = True
        self._wakeups.put(None)
        self._thread.join()

    def _ask(self, jobs: deque[_Job], job: _Job) -> None:
        if not self._ended:
            jobs.append(job)
            self._wakeups.put(None)

    def _timed_commit(self, batch: Batch) -> str | None:
        began = time.monotonic()
        failure = self._database.commit(batch)
        self._committed_at = time.monotonic()
        self._commit_seconds += (self._committed_at - began - self._commit_seconds) / 8
        return failure

    # On the broker's thread

    def _commit_if_idle(self) -> None:
        if not self._in_use.acquire(blocking=False):
            return
        self._database.set_lent(True)
        try:
            if self._commits and not self._ended:
                work, batch, done = self._commits.popleft()
                self._replies.append(partial(done, work(batch)))
        except Exception as error:
            self._failure, self._ended = error, True
        finally:
            self._database.set_lent(False)
            self._in_use.release()

    def _follow_up(self) -> None:
        if self._commits or self._failure is not None:
            self._wakeups.put(None)
        for _ in range(len(self._replies)):
            self._reply()

    def _reply(self) -> None:
        if self._replies:
            self._replies.popleft()()

    # On the store's thread

    def _run(self) -> None:
        reason = None
        self._running.add(self)
        with self._in_use:
            try:
                self._serve()
            except StoreError as error:
                reason = str(error)
            except Exception as error:
                log.exception("the store's thread failed")
                reason = f"the store {self._database.label} failed: {error!r}"
            self._ended = True
        self._running.discard(self)
        try:
            self._database.close()
        finally:
            if reason is not None:
                self._post(partial(self._on_lost, reason))

    def _serve(self) -> None:
        """A commit, a read and a chore take turns, so none waits for more than one of each."""
        chore_at = worked_at = 0.0
        while True:
            # Wake-ups are cleared first, so that a request or close that comes later is not missed.
            while not self._wakeups.empty():
                self._wakeups.get()
            if self._closing:
                break
            if self._commits:
                self._commit(self._commits.popleft())
                worked_at = self._committed_at = time.monotonic()
            if self._reads:
                self._read(self._reads.popleft())
                worked_at = time.monotonic()
            now = time.monotonic()
            if now >= chore_at:
                if self._limits:
                    self._database.limit_archive(self._limits.pop())
                busy = now < self._committed_at + BUSY_SECONDS
                more = self._database.do_chore(busy)
                chore_at = time.monotonic()
                if not more:
                    chore_at += TICK_SECONDS if busy else self._idle_tick()
                elif now < max(worked_at, self._committed_at) + TICK_SECONDS:
                    chore_at += (chore_at - now) * REST_PER_CHORE
            elif not (self._commits or self._reads):
                self._rest(max(chore_at - now, 0))
        while self._commits:
            self._commit(self._commits.popleft())

    def _idle_tick(self) -> float:
        return min(max(len(self._running) / IDLE_TICKS, TICK_SECONDS), LONGEST_TICK)

    def _rest(self, seconds: float) -> None:
        """Only meanwhile may the broker's thread use the database."""
        self._in_use.release()
        with suppress(Empty):
            self._wakeups.get(timeout=seconds)
        self._in_use.acquire()
        if self._failure is not None:
            raise self._failure

    def _commit(self, job: _Job) -> None:
        work, batch, done = job
        self._send_reply(partial(done, work(batch)))

    def _read(self, job: _Job) -> None:
        work, request, done = job
        if (answer := work(request)) is None:
            self._reads.append(job)
        else:
            self._send_reply(partial(done, answer))

    def _send_reply(self, reply: Callable[[], None]) -> None:
        self._replies.append(reply)
        self._post(self._reply)


def _is_small(batch: Batch) -> bool:
    rows = len(batch.inserts) + len(batch.deletes) + len(batch.amendments) + len(batch.queues)
    return rows <= SMALL_ROWS and sum(row.size for row in batch.inserts) <= SMALL_BYTES
