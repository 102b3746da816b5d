"""What a session and a transport need of each other."""

from collections.abc import Callable
from typing import Protocol

from stompbroker.core.engine.agenda import Agenda
from stompbroker.core.engine.memory import Memory
from stompbroker.core.ports.clock import Clock
from stompbroker.server.transport.large_frame import LargeFrame


class Home(Protocol):
    """Whose time and memory a link uses."""

    clock: Clock
    agenda: Agenda
    memory: Memory


class Link(Protocol):
    """No method calls back into the session, except that a write may report a backed-up socket."""

    @property
    def peer(self) -> str:
        """The client's host and port."""

    @property
    def kind(self) -> str:
        """The listener's name, as the start-up banner gives it."""

    @property
    def certificate_names(self) -> tuple[str, ...]:
        """Those in the client's certificate, if it has shown one that was verified."""

    @property
    def unsent(self) -> int:
        """Bytes written that have not reached the client's machine."""

    def attach(self, receiver: "Receiver", home: Home) -> None:
        """From now on it reports to this receiver, beginning with a backed-up socket."""

    def write(self, frames: list[bytes]) -> None:
        """Each item is one whole frame, or one heart-beat."""

    def write_large(self, frame: LargeFrame) -> None:
        """The socket counts as backed up until all of it has gone out."""

    def set_reading(self, reading: bool) -> None: ...

    def close(self) -> None:
        """Close once what was written has gone out, or after a bounded time."""

    def abort(self) -> None:
        """Close at once, dropping what has not gone out."""


class Receiver(Protocol):
    """A session, as its link sees it."""

    def receive(self, data: bytes) -> None: ...

    def input_ended(self) -> None:
        """The client will send no more, but may still be reading."""

    def socket_backed_up(self) -> None: ...

    def socket_drained(self) -> None: ...

    def fail(self, reason: str, *, crashed: bool = False) -> None: ...

    def connection_lost(self) -> None: ...


OpenSession = Callable[[Link], Receiver]
