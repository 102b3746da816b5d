"""What a queue must do, as a plain list. It knows nothing of lanes, pages or memory."""

import math
from dataclasses import dataclass, field, replace

NEVER = math.inf

SELECTORS = {
    None: lambda entry: True,
    "color = 'red'": lambda entry: entry.color == "red",
    "color = 'blue'": lambda entry: entry.color == "blue",
    "color IN ('red', 'green')": lambda entry: entry.color in ("red", "green"),
    "color <> 'red'": lambda entry: entry.color != "red",
    "n % 2 = 0": lambda entry: entry.n % 2 == 0,
    "NOT JMSRedelivered": lambda entry: entry.redelivered == NEVER,
}


@dataclass(eq=False)
class Entry:
    """One place in the queue. `born`, `died` and `redelivered` are tickets of commits."""

    n: int
    color: str
    persistent: bool
    priority: int
    group: str | None
    closes_group: bool
    size: int
    sender: object = None
    born: float = 0
    died: float = NEVER
    redelivered: float = NEVER
    delayed: bool = False
    nacks: int = 0
    holder: object = None


@dataclass(eq=False)
class Taker:
    visitor: object
    selector: str | None
    prefetch: int
    window: int
    ack: str
    no_local: bool
    subscription: object = None
    held: list = field(default_factory=list)  # of (entry, delivery)
    closed: bool = False

    def has_room(self, entry):
        if not self.held:
            return True
        used = sum(held.size for held, _ in self.held)
        return len(self.held) < self.prefetch and (
            self.window == -1 or used + entry.size <= self.window
        )


class Model:
    def __init__(self, prioritized, retries):
        self.prioritized = prioritized
        self.retries = retries
        self.entries = []
        self.owners = {}
        self.dead_letters = []

    def alive(self):
        return [entry for entry in self.entries if entry.died == NEVER]

    def waiting(self):
        found = [entry for entry in self.alive() if not entry.delayed and entry.holder is None]
        return sorted(found, key=lambda entry: -entry.priority) if self.prioritized else found

    def is_for(self, taker, entry):
        if taker.no_local and entry.sender is taker.visitor:
            return False
        return SELECTORS[taker.selector](entry) and self.owners.get(entry.group, taker) is taker

    def deliver(self, taker, entry):
        entry.holder = taker
        if entry.closes_group:
            self.owners.pop(entry.group, None)
        elif entry.group:
            self.owners[entry.group] = taker

    def give_back(self, entry, ticket):
        entry.holder = None
        entry.redelivered = min(entry.redelivered, ticket)

    def reject(self, entry, ticket):
        entry.died = ticket
        copy = replace(entry, born=ticket, died=NEVER, holder=None, redelivered=0, delayed=True)
        copy.nacks += 1
        (self.entries if entry.nacks < self.retries else self.dead_letters).append(copy)

    def leave(self, taker, ticket):
        taker.closed = True
        self.owners = {group: owner for group, owner in self.owners.items() if owner is not taker}
        for entry, _ in taker.held:
            self.give_back(entry, ticket)
        taker.held = []

    def come_due(self):
        """Retries rejoin at the tail, at some commit of the core's choosing."""
        for entry in [entry for entry in self.alive() if entry.delayed]:
            entry.died = 0
            self.entries.append(replace(entry, born=NEVER, died=NEVER, delayed=False))

    def crash(self, written):
        def survivors(entries):
            return [
                replace(
                    entry,
                    born=0,
                    died=NEVER,
                    holder=None,
                    redelivered=0 if entry.redelivered <= written else NEVER,
                )
                for entry in entries
                if entry.persistent and entry.born <= written < entry.died
            ]

        self.entries, self.dead_letters = survivors(self.entries), survivors(self.dead_letters)
        self.owners = {}
