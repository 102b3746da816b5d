"""One client's socket, over any transport: the handshake, heart-beats and back-pressure.

From CONNECTED on, its frames are the business of the core's `Connection`.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from stompbroker.config import Limits, User
from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.ports.clock import Timer
from stompbroker.server import handshake
from stompbroker.server.buffer_limit import BufferLimit, Holding
from stompbroker.server.heartbeat import Heartbeat
from stompbroker.server.logins import Logins
from stompbroker.server.outbox import Outbox
from stompbroker.server.transport.large_frame import LargeFrame
from stompbroker.server.transport.link import Link
from stompbroker.wire import Frame, FrameError, FrameLimits, FrameReader, encode_frame

log = logging.getLogger("stompbroker.server")

# Nobody gets to make the broker buffer much before logging in.
BODY_BEFORE_CONNECT = 64 * 1024
# A client's frames are not acted on while this much waits for it to read.
MOST_UNREAD = 1024 * 1024
# While its frames wait, the socket is read up to this much, so that its heart-beats are heard.
READ_AHEAD = 256 * 1024


def frame_limits(limits: Limits) -> FrameLimits:
    return FrameLimits(limits.max_body, limits.max_headers, limits.max_header_size)


class Session:
    def __init__(
        self,
        broker: Broker,
        logins: Logins,
        buffer_limit: BufferLimit,
        link: Link,
        on_lost: Callable[["Session"], None],
    ) -> None:
        self._broker = broker
        self._agenda = broker.agenda
        self._logins = logins
        self._link = link
        self._on_lost = on_lost
        self._outbox = Outbox(broker.context, self._write, self._write_large)
        self._holding = Holding(buffer_limit, self)
        self._heartbeat = Heartbeat(broker.clock)
        limits = frame_limits(broker.settings.limits)
        self._reader = FrameReader(
            replace(limits, max_body=min(limits.max_body, BODY_BEFORE_CONNECT))
        )
        self.connection: Connection | None = None
        self._connect_receipt: str | None = None
        self._logging_in = False
        self._frames_waiting = False  # the connection has yet to act on some
        self._far_ahead = False  # so much waits that the socket is not read
        self._paused = False  # nor is it while `max_buffered` is passed and others go first
        self._unread: int | None = None  # bytes written since the socket backed up
        self._unsent = 0  # at the last look for a sign of life
        self._input_ended = False
        self._ended = False  # no more frames are acted on
        self._writable = True
        timeout = broker.settings.limits.connect_timeout
        self._connect_timer: Timer | None = self._agenda.later(timeout, self._connect_timed_out)

    # From the transport

    def receive(self, data: bytes) -> None:
        if self._ended:
            return
        self._heartbeat.last_heard = self._broker.clock.monotonic()
        self._reader.feed(data)
        self._frames_waiting = True
        self._go_on()
        # Usually all was acted on, and nothing is held before or after.
        holding = self._holding
        transacting = self.connection is not None and self.connection.transactions.size
        if holding.received or holding.in_transactions or transacting or self._reader.buffered:
            holding.flush()
        if self._frames_waiting and not self._ended and self._reader.buffered > READ_AHEAD:
            self._far_ahead = True
            self._update_reading()

    def input_ended(self) -> None:
        """The client will send no more, though it may still read what it is owed."""
        self._input_ended = True
        self._go_on()

    def _go_on(self) -> None:
        if self.connection is None:
            self._read_connect()
        if self.connection is not None:
            if self._input_ended:
                self.connection.input_ended("lost")
            self.connection.wake()
        self._agenda.advance()

    def connection_lost(self) -> None:
        self._writable = False
        self.socket_backed_up()  # frames may still be held, and meanwhile it must be given nothing
        self._on_lost(self)
        self.input_ended()

    def socket_backed_up(self) -> None:
        self._unread = self._unread or 0
        if self.connection is not None:
            self.connection.backed_up = True

    def socket_drained(self) -> None:
        self._unread = None
        if self.connection is not None:
            self.connection.socket_drained()
            self._agenda.advance()

    # For the connection

    def frames(self) -> Iterator[Frame]:
        if self._holding.received or self._holding.in_transactions:
            self._agenda.flush_soon(self._holding)
        return self._reader.frames()

    def caught_up(self) -> None:
        self._frames_waiting = False
        if self._far_ahead:
            self._far_ahead = False
            self._update_reading()

    def write_receipts(self, receipts: list[str]) -> None:
        self._outbox.add_receipts(receipts)

    def ending(self, error: Refused | None) -> None:
        if error is not None:
            log.warning("closing the connection from %s: %s", self._link.peer, error)
        self._ended = True
        self._cancel_connect_timer()
        self._heartbeat.stop()
        self._reader.discard()
        self._holding.flush()

    def close(self, error: Refused | None, receipt: str | None) -> None:
        if error is not None:
            headers = {"message": str(error)}
            if receipt is not None:
                headers["receipt-id"] = receipt
            if self.connection is None:
                headers["version"] = ",".join(handshake.VERSIONS)
            # Before CONNECTED the client's version is unsettled, and all can read 1.0.
            self._outbox.add(encode_frame("ERROR", headers, version=self._reader.version))
        self._outbox.flush()
        if self._writable:
            self._writable = False
            self._link.close()

    # For the limit on buffered bytes

    @property
    def received_bytes(self) -> int:
        return self._reader.buffered

    @property
    def transaction_bytes(self) -> int:
        connection = self.connection
        return 0 if connection is None or connection.closed else connection.transactions.size

    @property
    def waits_for_broker(self) -> bool:
        return self._frames_waiting and not (self.connection and self.connection.suspended)

    def set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._update_reading()
        if self.connection is not None:
            self.connection.set_paused(paused)

    # Connecting

    def _read_connect(self) -> None:
        if self._ended or self._logging_in:
            return
        try:
            if (frame := next(self._reader.frames(), None)) is not None:
                self._take_connect(frame)
            elif self._input_ended:
                self.shut_down()
            else:
                self.caught_up()
        except FrameError as error:
            self._refuse(str(error), error.receipt)
        except Refused as refusal:
            self._refuse(str(refusal), self._connect_receipt)
        except Exception:
            log.exception("a frame from %s could not be handled", self._link.peer)
            failure = "the broker could not handle this frame; see its log"
            self._refuse(failure, self._connect_receipt)

    def _take_connect(self, frame: Frame) -> None:
        command, headers, _ = frame
        self._connect_receipt = headers.get("receipt")
        if command not in ("CONNECT", "STOMP"):
            raise Refused(f"the first frame must be CONNECT, not {quoted(command)}")
        trimmed = {name: value.strip() for name, value in headers.items()}
        agreement = handshake.agree(trimmed)
        self._outbox.version = agreement.version
        if self._logins.admits_anonymously(headers):
            self._admit(trimmed, agreement, None)
        else:
            self._logging_in = True
            logged_in = partial(self._logged_in, trimmed, agreement)
            self._logins.check(headers, self._link.peer, logged_in)

    def _logged_in(
        self, headers: dict[str, str], agreement: handshake.Agreement, verdict: User | Refused
    ) -> None:
        self._logging_in = False
        if self._ended:
            return
        try:
            if isinstance(verdict, Refused):
                raise verdict
            self._admit(headers, agreement, verdict)
        except Refused as refusal:
            self._refuse(str(refusal), self._connect_receipt)
        self._go_on()

    def _admit(
        self, headers: dict[str, str], agreement: handshake.Agreement, user: User | None
    ) -> None:
        version = agreement.version
        connection = Connection(self._broker, self, self._outbox, headers, user, version)
        connection.backed_up = self._unread is not None
        connection.details = {
            "peer": self._link.peer,
            "transport": self._link.kind,
            "version": version,
            "heart_beat": f"{agreement.our_beat},{agreement.their_beat}",
        }
        self.connection = connection
        self._reader.version = version
        self._reader.limits = frame_limits(self._broker.settings.limits)
        self._cancel_connect_timer()
        window = self._broker.settings.shortest_dedup_window
        self._outbox.add(handshake.connected(agreement, connection.id, headers, window))
        if agreement.our_beat:
            self._heartbeat.beat(agreement.our_beat, self._write_beat)
        if agreement.their_beat:
            fell_silent = self._agenda.event(self._fell_silent)
            self._heartbeat.watch(agreement.their_beat, self._silence_excused, fell_silent)

    def _connect_timed_out(self) -> None:
        self._connect_timer = None
        timeout = self._broker.settings.limits.connect_timeout
        cause = ": the frame has no NUL at its end" if self._reader.awaiting_nul else ""
        self.fail(f"not connected within connect_timeout ({timeout:g} s){cause}")

    def _cancel_connect_timer(self) -> None:
        if self._connect_timer is not None:
            self._connect_timer.cancel()
            self._connect_timer = None

    # Writing, and back-pressure

    def _write(self, frames: list[bytes], size: int) -> None:
        if not self._may_write():
            return
        if self._unread is not None:
            self._unread += size
            if self._unread > MOST_UNREAD and self.connection is not None:
                self.connection.suspended = True
        self._heartbeat.last_written = self._broker.clock.monotonic()
        self._link.write(frames)

    def _write_large(self, frame: LargeFrame) -> None:
        if self._may_write():
            self._link.write_large(frame)

    def _may_write(self) -> bool:
        if self._writable and not self._broker.store.holds_lock():
            # Another broker may be serving, so nothing said from here can be trusted.
            self.abort()
        return self._writable

    def _write_beat(self) -> None:
        if self._unread is None:
            self._write([b"\n"], 1)

    @property
    def _reading(self) -> bool:
        return not (self._far_ahead or self._paused)

    def _update_reading(self) -> None:
        self._heartbeat.last_heard = self._broker.clock.monotonic()
        self._link.set_reading(self._reading)

    def _silence_excused(self) -> bool:
        """Beats cannot be heard while the socket is not read.

        If that is because the client itself does not read, only its reading shows that it lives.
        """
        if self._reading or self._input_ended:
            return self._input_ended
        if self._paused or self.connection is None or not self.connection.suspended:
            return True
        before, self._unsent = self._unsent, self._link.unsent
        return self._unsent != before

    # Ending

    def fail(self, reason: str, *, crashed: bool = False) -> None:
        if self.connection is None:
            self._refuse(reason, None)
        else:
            self.connection.fail(reason, lost=crashed)
            self._agenda.advance()

    def _refuse(self, reason: str, receipt: str | None) -> None:
        """Before CONNECTED nothing is owed, so the ERROR goes at once."""
        if not self._ended:
            self.ending(error := Refused(reason))
            self.close(error, receipt)

    def _fell_silent(self) -> None:
        self.fail("no heart-beat for two intervals", crashed=True)

    def shut_down(self) -> None:
        """The broker is stopping. That is nobody's crash, and no ERROR: clients just reconnect."""
        if self.connection is not None:
            self.connection.input_ended("orderly")
            self._ended = True
        elif not self._ended:
            self.ending(None)
            self.close(None, None)

    @property
    def unsent(self) -> int:
        return self._link.unsent

    def abort(self) -> None:
        self._writable = False
        self._link.abort()
