"""The home of the links that belong to no host here: newcomers, relays and other nodes."""

from stompbroker.core.engine.agenda import Agenda, Budget
from stompbroker.core.engine.memory import Memory
from stompbroker.core.ports.clock import Clock


class Lobby:
    def __init__(self, clock: Clock, budget: Budget | None = None) -> None:
        self.clock = clock
        self.agenda = Agenda(clock, budget)
        self.memory = Memory(0)  # It holds no messages, and only counts what is unsent.
