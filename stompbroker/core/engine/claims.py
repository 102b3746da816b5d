"""Lets one task at a time work on a name, over as many turns as it needs."""

from collections.abc import Callable, Hashable

from stompbroker.core.engine.agenda import Steps


class Claims(dict[Hashable, list[Callable[[], None]]]):
    """The claimed names, each with those who wait. Take several in order, to avoid a deadlock."""

    def take(self, name: Hashable) -> Steps:
        while name in self:
            yield self[name].append
        self[name] = []

    def release(self, name: Hashable) -> None:
        for callback in self.pop(name):
            callback()
