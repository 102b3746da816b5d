"""`max_buffered`: the bound on half-received frames and open transactions, over all connections.

Pausing every sender at the limit would leave them all unfinished. So they stand in a line, in the
order in which they came to hold much, and past the limit only the first is read from.
"""

from typing import Protocol

from stompbroker.core.engine.context import Context
from stompbroker.core.ports.clock import Timer

# A connection that holds no more than this is never paused.
LITTLE = 1024 * 1024
# Seconds for which the first in line may keep the others waiting without getting further.
PATIENCE = 30.0
_CHECK_INTERVAL = 1.0


class Sender(Protocol):
    @property
    def received_bytes(self) -> int:
        """Those that have not yet become frames."""

    @property
    def transaction_bytes(self) -> int: ...

    @property
    def waits_for_broker(self) -> bool: ...

    def set_paused(self, paused: bool) -> None: ...

    def fail(self, reason: str, *, crashed: bool = False) -> None: ...


class Holding:
    """What one connection holds. It is counted at the end of each turn that may have changed it."""

    def __init__(self, limit: "BufferLimit", sender: Sender) -> None:
        self._limit = limit
        self._memory = limit.memory
        self.sender = sender
        self.received = self.in_transactions = 0

    @property
    def size(self) -> int:
        return self.received + self.in_transactions

    def flush(self) -> None:
        sender = self.sender
        received, self.in_transactions = sender.received_bytes, sender.transaction_bytes
        # Transactions add their own bytes to this count.
        self._memory.buffered += received - self.received
        self.received = received
        if self._limit.line or received + self.in_transactions > LITTLE:
            self._limit.place(self)


class _Turn:
    """The time that one connection spends first in line, past the limit."""

    def __init__(self, holding: Holding, now: float) -> None:
        self.holding = holding
        self.size_at_start = self._most = holding.size
        self._in_transactions = holding.in_transactions
        self.progress_at = now

    def note_progress(self, now: float) -> None:
        """Heart-beats, and other frames beside a transaction that stands still, are no progress."""
        holding = self.holding
        if holding.size > self._most or holding.in_transactions != self._in_transactions:
            self._most, self._in_transactions = holding.size, holding.in_transactions
            self.progress_at = now
        elif holding.sender.waits_for_broker:
            self.progress_at = now


class BufferLimit:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.memory = context.memory
        self.line: dict[Holding, None] = {}
        self._paused: set[Holding] = set()
        self._turn: _Turn | None = None
        self._timer: Timer | None = None

    def place(self, holding: Holding) -> None:
        """A connection is paused when it is next counted, so after one more read at most."""
        turn = self._turn
        # One whose transactions overlap never comes to hold little. It goes to the back once it
        # has given up all that its turn added, which keeps the bound and lets the others finish.
        if turn is not None and turn.holding is holding and holding.size < turn.size_at_start:
            del self.line[holding]
            self._turn = None
        if holding.size > LITTLE:
            self.line[holding] = None
        else:
            self.line.pop(holding, None)
        self._review()
        turn = self._turn
        waits = turn is not None and turn.holding is not holding and holding in self.line
        self._set_paused(holding, waits)

    def _review(self) -> None:
        if not self.line or self.memory.buffered <= self._most:
            self._turn = None
            for holding in list(self._paused):
                self._set_paused(holding, False)
            return
        first, now = next(iter(self.line)), self._context.clock.monotonic()
        if self._turn is None or self._turn.holding is not first:
            self._turn = _Turn(first, now)
            self._set_paused(first, False)
        if self._timer is None:
            self._timer = self._context.agenda.later(_CHECK_INTERVAL, self._check)

    def _check(self) -> None:
        self._timer = None
        self._review()
        if (turn := self._turn) is None:
            return
        turn.note_progress(now := self._context.clock.monotonic())
        if now - turn.progress_at >= PATIENCE:
            turn.holding.sender.fail(
                f"unfinished frames and open transactions hold more than max_buffered "
                f"({self._most} bytes), and this connection's got no further for {PATIENCE:g} s",
                crashed=True,
            )

    @property
    def _most(self) -> int:
        return self._context.settings.limits.most_buffered

    def _set_paused(self, holding: Holding, paused: bool) -> None:
        if paused != (holding in self._paused):
            (self._paused.add if paused else self._paused.remove)(holding)
            holding.sender.set_paused(paused)
