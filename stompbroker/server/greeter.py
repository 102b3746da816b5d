"""A client until it has said who it is and which virtual host it wants.

It then goes to the place that serves that host: a session here, or a relay to another node.
"""

import logging
from dataclasses import replace
from typing import Protocol

from stompbroker.config import Settings, User
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.ports.clock import Timer
from stompbroker.server import handshake
from stompbroker.server.lobby import Lobby
from stompbroker.server.logins import Logins
from stompbroker.server.transport.link import Home, Link, Receiver
from stompbroker.wire import Frame, FrameError, FrameReader

log = logging.getLogger("stompbroker.server")

# Nobody gets to make the broker buffer much before logging in.
BODY_BEFORE_CONNECT = 64 * 1024
# While its frames wait, a socket is read up to this much, so that its heart-beats are heard.
READ_AHEAD = 256 * 1024
_PROXY_HEADERS = (b"PROXY ", b"\r\n\r\n\0\r\nQUIT\n")


class Desk(Protocol):
    """The reception, as a greeter sees it."""

    settings: Settings
    lobby: Lobby
    logins: Logins

    def choose_host(self, user: User | None, headers: dict[str, str]) -> str:
        """It may raise `Refused`."""

    def seat(self, greeter: "Greeter") -> None:
        """Give it to its host's place, now or when there is one."""

    def forget(self, greeter: "Greeter") -> None: ...


class Greeter:
    headers: dict[str, str]
    agreement: handshake.Agreement

    def __init__(self, desk: Desk, link: Link, host: str | None = None) -> None:
        """`host` is given for a relayed client, since the node that relays it has chosen."""
        self._desk = desk
        self.link = link
        self.host = host
        self.relayed = host is not None
        self.user: User | None = None
        limits = handshake.frame_limits(desk.settings.limits)
        self.reader = FrameReader(
            replace(limits, max_body=min(limits.max_body, BODY_BEFORE_CONNECT))
        )
        self.certificate_names: tuple[str, ...] = ()
        self.heard = bytearray()  # all that the client has sent, in case it is relayed
        self.ended = False  # It has been refused, or handed over.
        self._receipt: str | None = None
        self._has_spoken = self._has_connect = self._input_ended = self._lost = False
        self._timeout = desk.settings.limits.connect_timeout
        self._timer: Timer | None = desk.lobby.agenda.later(self._timeout, self._timed_out)

    # From the transport

    def receive(self, data: bytes) -> None:
        if self.ended:
            return
        if not self._has_spoken and data.startswith(_PROXY_HEADERS):
            self.fail("expected a STOMP command but got a PROXY header; set proxy_protocol = yes")
            return
        self._has_spoken |= bool(data)
        self.heard += data if self.heard else data.lstrip(b"\r\n\0")
        self.reader.feed(data)
        if not self._has_connect:
            self._read_connect()
        if self._has_connect and not self.ended and self.reader.buffered > READ_AHEAD:
            self.link.set_reading(False)

    def input_ended(self) -> None:
        """Frames that follow a CONNECT are acted on even if their client has gone."""
        self._input_ended = True
        if not self._has_connect:
            self.shut_down()

    def connection_lost(self) -> None:
        self._lost = True
        self.input_ended()
        if self.ended:
            self._desk.forget(self)

    def socket_backed_up(self) -> None:
        """The link tells whoever takes over."""

    def socket_drained(self) -> None:
        """Nothing waits for that."""

    # Connecting

    def _read_connect(self) -> None:
        try:
            if (frame := next(self.reader.frames(), None)) is not None:
                self._take_connect(frame)
        except FrameError as error:
            self._receipt = error.receipt
            self.fail(str(error))
        except Refused as refusal:
            self.fail(str(refusal))
        except Exception:
            log.exception("a frame from %s could not be handled", self.link.peer)
            self.fail("the broker could not handle this frame; see its log")

    def _take_connect(self, frame: Frame) -> None:
        command, headers, _ = frame
        self._has_connect, self._receipt = True, headers.get("receipt")
        if command not in ("CONNECT", "STOMP"):
            raise Refused(f"the first frame must be CONNECT, not {quoted(command)}")
        self.headers = {name: value.strip() for name, value in headers.items()}
        self.agreement = handshake.agree(self.headers)
        self.certificate_names = self.link.certificate_names
        self._desk.logins.check(headers, self.link.peer, self.certificate_names, self._logged_in)

    def _logged_in(self, verdict: User | Refused | None) -> None:
        if self.ended:
            return
        try:
            if isinstance(verdict, Refused):
                raise verdict
            self.user = verdict
            self.host = self.host or self._desk.choose_host(verdict, self.headers)
        except Refused as refusal:
            self.fail(str(refusal))
        else:
            self._desk.seat(self)

    def hand_over(self, receiver: Receiver, home: Home) -> None:
        """The receiver learns what has become of the link meanwhile."""
        self._end()
        self._desk.forget(self)
        self.link.attach(receiver, home)
        if self._lost:
            receiver.connection_lost()
            return
        self.link.set_reading(True)
        receiver.receive(b"")
        if self._input_ended:
            receiver.input_ended()

    # Ending

    def _timed_out(self) -> None:
        self._timer = None
        cause = ": the frame has no NUL at its end" if self.reader.awaiting_nul else ""
        self.fail(f"not connected within connect_timeout ({self._timeout:g} s){cause}")

    def fail(self, reason: str, *, crashed: bool = False) -> None:
        """Before CONNECTED nothing is owed, so the ERROR goes at once."""
        if not self.ended:
            log.warning("closing the connection from %s: %s", self.link.peer, reason)
            if not self._lost:
                self.link.write([handshake.refusal(reason, self._receipt)])
            self.shut_down()

    def shut_down(self) -> None:
        if self.ended:
            return
        self._end()
        self.reader.discard()
        if self._lost:
            self._desk.forget(self)
        else:
            self.link.close()

    def _end(self) -> None:
        self.ended = True
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
