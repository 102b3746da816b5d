"""What the core asks of a clock."""

from collections.abc import Callable
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    """All readings are in seconds."""

    def monotonic(self) -> float:
        """For every interval. It never steps, and its zero means nothing."""

    def between_steps(self) -> float:
        """The same, at a point where long work can let other threads run."""

    def wall(self) -> float:
        """Only for points in time that clients or the store see. It can step either way."""

    def cpu(self) -> float:
        """The processor time that the broker's thread has used."""

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        """The delay runs on the monotonic clock."""
