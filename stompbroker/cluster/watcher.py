"""The thread that keeps this node on the roster and reads it, on one connection."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, dataclass

from stompbroker.cluster.view import NodeState, View
from stompbroker.store import StoreError
from stompbroker.store.location import connect
from stompbroker.store.postgresql.roster import Roster

log = logging.getLogger("stompbroker.cluster")

# Seconds between two reads: usually, and for a while after a host has begun to change hands.
POLL = 0.2
QUICK_POLL = 0.02
QUICK_FOR = 2.0
REJOIN_PAUSE = 0.25
# `refresh` waits at most this long.
REFRESH_PATIENCE = 1.0


@dataclass(frozen=True, eq=False)
class Membership:
    """It lasts as long as one session."""

    secret: bytes
    label: str


class Watcher:
    """Any thread may call it and read its attributes. `on_change` is called on its own thread."""

    def __init__(self, url: str, on_change: Callable[[], None]) -> None:
        self._url = url
        self._on_change = on_change
        self.view = View()  # It is empty while the node is out of touch.
        self.membership: Membership | None = None
        self.error: StoreError | None = None  # why it is out of touch
        self._moves: deque[tuple[str, str, bool]] = deque()
        self._wake = threading.Event()
        self._rounds = threading.Condition()
        self._begun = self._ended = 0
        self._quick_until = 0.0
        self._stopping = False

    def start(self, state: NodeState) -> None:
        self._state = state
        threading.Thread(target=self._run, name="roster", daemon=True).start()

    def publish(self, state: NodeState) -> None:
        if state != self._state:
            self._state = state
            self._wake.set()

    def ask_for_move(self, host: str, node: str, *, overrule: bool) -> None:
        self._moves.append((host, node, overrule))
        self._wake.set()

    def refresh(self) -> bool:
        """Blocks until the view shows all that came before this call. False if it does not."""
        with self._rounds:
            wanted = self._begun + 1
            self._wake.set()
            return self._rounds.wait_for(
                lambda: self._ended >= wanted or self.membership is None, REFRESH_PATIENCE
            )

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def _run(self) -> None:
        while not self._stopping:
            try:
                self._watch()
            except StoreError as error:
                self.error = error
            except Exception as error:
                log.exception("the roster could not be read")
                self.error = StoreError(f"the roster could not be read: {error!r}")
            self.membership, self.view = None, View()
            self._moves.clear()
            if not self._stopping:
                self._on_change()
                time.sleep(REJOIN_PAUSE)

    def _watch(self) -> None:
        published = self._state
        roster = Roster(connect(self._url, "watch"), published.name, asdict(published))
        membership = Membership(roster.secret, roster.label)
        try:
            while not self._stopping:
                with self._rounds:
                    self._wake.clear()
                    self._begun += 1
                if (state := self._state) != published:
                    roster.publish(asdict(published := state))
                before, self.view = self.view, self._exchange(roster, published)
                self.membership, self.error = membership, None
                with self._rounds:
                    self._ended = self._begun
                    self._rounds.notify_all()
                if self.view != before:
                    self._on_change()
                self._wake.wait(self._pause(before))
        finally:
            roster.close()

    def _exchange(self, roster: Roster, published: NodeState) -> View:
        while self._moves:
            host, node, overrule = self._moves.popleft()
            roster.ask_for_move(host, node, overrule=overrule)
        states, moves = roster.read()
        # The node that a host is sent to ends the move, once all can see how that went.
        if over := [
            host
            for host, node in moves.items()
            if node == published.name and (published.keeps(host) or not published.may_take(host))
        ]:
            roster.end_moves(over)
            states, moves = roster.read()
        return View({state["name"]: NodeState.read(state) for state in states}, moves)

    def _pause(self, before: View) -> float:
        view, now = self.view, time.monotonic()
        if (view.moves, view.holders) != (before.moves, before.holders):
            self._quick_until = now + QUICK_FOR
        unsettled = view.moves or view.plan != {host: n.name for host, n in view.owners.items()}
        return QUICK_POLL if unsettled and now < self._quick_until else POLL
