"""What a session needs of a transport."""

from typing import Protocol


class Link(Protocol):
    """No method calls back into the session, except that `write` may report a backed-up socket."""

    @property
    def peer(self) -> str:
        """The client's host and port."""

    @property
    def kind(self) -> str:
        """The listener's name, as the start-up banner gives it."""

    @property
    def unsent(self) -> int:
        """Bytes written that have not reached the client's machine."""

    def write(self, frames: list[bytes]) -> None:
        """Each item is one whole frame, or one heart-beat."""

    def set_reading(self, reading: bool) -> None: ...

    def close(self) -> None:
        """Close once what was written has gone out, or after a bounded time."""

    def abort(self) -> None:
        """Close at once, dropping what has not gone out."""
