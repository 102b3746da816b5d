"""The receipt rule, for one connection.

A RECEIPT goes out only when all that its frame, and the frames before it on this connection,
changed is committed. Receipts keep their order, and an ERROR comes after them.
"""

from collections import deque
from collections.abc import Callable

from mypy_extensions import mypyc_attr

from stompbroker.core.engine.journal import Journal

# The ids of some receipts, or an action that must keep its place among the receipts.
Confirmation = list[str] | Callable[[], None]


@mypyc_attr(native_class=False)
class Receipt(str):
    """The id of a receipt that has more to say. Any other is a plain string."""

    headers: dict[str, str]


def receipt_with(receipt_id: str, headers: dict[str, str]) -> Receipt:
    receipt = Receipt(receipt_id)
    receipt.headers = headers
    return receipt


class Receipts:
    """A receipt is earned when its frame is done, and then owed until its ticket is committed."""

    def __init__(
        self, journal: Journal, write: Callable[[list[str]], None], wake: Callable[[], None]
    ) -> None:
        """`wake` is called after a commit that something waits for, and must lead to `begin`."""
        self._journal = journal
        self._write = write
        self._wake = wake
        self._ticket = 0  # covers all that this connection's frames have changed
        self._changes = 0  # the journal's count when that was last brought up to date
        self._owed: deque[tuple[int, Confirmation]] = deque()
        self.earned: list[str] = []  # since the last `confirm_earned`
        self.owed_count = 0
        self.withdrawn = False  # after a failed commit, no more receipts are written

    def begin(self) -> None:
        """Write what is due. The journal's changes from here on count as this connection's."""
        if self._owed:
            self._write_committed()
        self._changes = self._journal.changes

    def confirm_earned(self) -> None:
        """The earned receipts wait together, for all that this connection has changed."""
        journal = self._journal
        if journal.changes != self._changes:
            self._changes, self._ticket = journal.changes, journal.latest
        if self.earned:
            earned, self.earned = self.earned, []
            if not self.withdrawn:
                self.confirm(self._ticket, earned)

    def earn_last(self, receipt: str) -> None:
        """DISCONNECT's receipt waits for every change so far, also what ack:auto has settled."""
        self.earned.append(receipt)
        self._ticket = self._journal.latest

    def confirm(self, ticket: int, confirmation: Confirmation) -> None:
        """Carry it out once this ticket is committed and all that was owed before it is done."""
        owed = self._owed
        if not owed and ticket <= self._journal.committed:
            self._carry_out(confirmation)
            return
        self.owed_count += _count(confirmation)
        new_ticket = not owed or ticket > owed[-1][0]
        owed.append((ticket if new_ticket else owed[-1][0], confirmation))
        if new_ticket:
            self._journal.when_committed(ticket, self._wake)

    def withdraw(self) -> str | None:
        """Drop all that waits for a failed commit. Returns the first receipt that is dropped."""
        self.withdrawn = True
        self._write_committed()
        first = next((each[0] for _, each in self._owed if isinstance(each, list)), None)
        self._owed.clear()
        self.owed_count = 0
        return first

    def _write_committed(self) -> None:
        owed, committed = self._owed, self._journal.committed
        while owed and owed[0][0] <= committed:
            _, confirmation = owed.popleft()
            self.owed_count -= _count(confirmation)
            self._carry_out(confirmation)

    def _carry_out(self, confirmation: Confirmation) -> None:
        if isinstance(confirmation, list):
            self._write(confirmation)
        else:
            confirmation()


def _count(confirmation: Confirmation) -> int:
    return len(confirmation) if isinstance(confirmation, list) else 1
