"""One connected client's socket, over any transport: heart-beats and back-pressure.

Its frames are the business of the core's `Connection`.
"""

import logging
from collections.abc import Callable, Iterator

from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection
from stompbroker.core.errors import Refused
from stompbroker.server import handshake
from stompbroker.server.buffer_limit import BufferLimit, Holding
from stompbroker.server.greeter import READ_AHEAD, Greeter
from stompbroker.server.heartbeat import Heartbeat
from stompbroker.server.outbox import Outbox
from stompbroker.server.transport.large_frame import LargeFrame
from stompbroker.wire import Frame, encode_frame

log = logging.getLogger("stompbroker.server")

# A client's frames are not acted on while this much waits for it to read.
MOST_UNREAD = 1024 * 1024


class Session:
    def __init__(
        self,
        broker: Broker,
        buffer_limit: BufferLimit,
        greeter: Greeter,
        on_lost: Callable[["Session"], None],
    ) -> None:
        """Raises `Refused` if the core does not take the CONNECT."""
        self._broker = broker
        self._agenda = broker.agenda
        self.link = greeter.link
        self._reader = greeter.reader
        self._on_lost = on_lost
        self._outbox = Outbox(broker.context, self._write, self._write_large)
        self._holding = Holding(buffer_limit, self)
        self._heartbeat = Heartbeat(broker.clock)
        self._frames_waiting = False  # the connection has yet to act on some
        self._far_ahead = False  # so much waits that the socket is not read
        self._paused = False  # nor is it while `max_buffered` is passed and others go first
        self._unread: int | None = None  # bytes written since the socket backed up
        self._unsent = 0  # at the last look for a sign of life
        self._input_ended = False
        self._ended = False  # no more frames are acted on
        self.writable = True
        version = self._outbox.version = greeter.agreement.version
        self.connection = Connection(
            broker, self, self._outbox, greeter.headers, greeter.user, version
        )
        self._reader.version = version
        self.read_limits()
        self._welcome(greeter.headers, greeter.agreement)

    def _welcome(self, headers: dict[str, str], agreement: handshake.Agreement) -> None:
        self.connection.details = {
            "peer": self.link.peer,
            "transport": self.link.kind,
            "version": agreement.version,
            "heart_beat": f"{agreement.our_beat},{agreement.their_beat}",
        }
        window = self._broker.settings.shortest_dedup_window
        self._outbox.add(handshake.connected(agreement, self.connection.id, headers, window))
        if agreement.our_beat:
            self._heartbeat.beat(agreement.our_beat, self._write_beat)
        if agreement.their_beat:
            fell_silent = self._agenda.event(self._fell_silent)
            self._heartbeat.watch(agreement.their_beat, self._silence_excused, fell_silent)

    def read_limits(self) -> None:
        self._reader.limits = handshake.frame_limits(self._broker.settings.limits)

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
        transacting = self.connection.transactions.size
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
        if self._input_ended:
            self.connection.input_ended("lost")
        self.connection.wake()
        self._agenda.advance()

    def connection_lost(self) -> None:
        self.writable = False
        self.socket_backed_up()  # frames may still be held, and meanwhile it must be given nothing
        self._on_lost(self)
        self.input_ended()

    def socket_backed_up(self) -> None:
        self._unread = self._unread or 0
        self.connection.backed_up = True

    def socket_drained(self) -> None:
        self._unread = None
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
            log.warning("closing the connection from %s: %s", self.link.peer, error)
        self._ended = True
        self._heartbeat.stop()
        self._reader.discard()
        self._holding.flush()

    def close(self, error: Refused | None, receipt: str | None) -> None:
        if error is not None:
            headers = {"message": str(error)}
            if receipt is not None:
                headers["receipt-id"] = receipt
            self._outbox.add(encode_frame("ERROR", headers, version=self._reader.version))
        self._outbox.flush()
        if self.writable:
            self.writable = False
            self.link.close()

    # For the limit on buffered bytes

    @property
    def received_bytes(self) -> int:
        return self._reader.buffered

    @property
    def transaction_bytes(self) -> int:
        return 0 if self.connection.closed else self.connection.transactions.size

    @property
    def waits_for_broker(self) -> bool:
        return self._frames_waiting and not self.connection.suspended

    def set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._update_reading()
        self.connection.set_paused(paused)

    # Writing, and back-pressure

    def _write(self, frames: list[bytes], size: int) -> None:
        if not self._may_write():
            return
        if self._unread is not None:
            self._unread += size
            if self._unread > MOST_UNREAD:
                self.connection.suspended = True
        self._heartbeat.last_written = self._broker.clock.monotonic()
        self.link.write(frames)

    def _write_large(self, frame: LargeFrame) -> None:
        if self._may_write():
            self.link.write_large(frame)

    def _may_write(self) -> bool:
        if self.writable and not self._broker.store.holds_lock():
            # Another broker may be serving, so nothing said from here can be trusted.
            self.abort()
        return self.writable

    def _write_beat(self) -> None:
        if self._unread is None:
            self._write([b"\n"], 1)

    @property
    def _reading(self) -> bool:
        return not (self._far_ahead or self._paused)

    def _update_reading(self) -> None:
        self._heartbeat.last_heard = self._broker.clock.monotonic()
        self.link.set_reading(self._reading)

    def _silence_excused(self) -> bool:
        """Beats cannot be heard while the socket is not read.

        If that is because the client itself does not read, only its reading shows that it lives.
        """
        if self._reading or self._input_ended:
            return self._input_ended
        if self._paused or not self.connection.suspended:
            return True
        before, self._unsent = self._unsent, self.link.unsent
        return self._unsent != before

    # Ending

    def fail(self, reason: str, *, crashed: bool = False) -> None:
        self.connection.fail(reason, lost=crashed)
        self._agenda.advance()

    def _fell_silent(self) -> None:
        self.fail("no heart-beat for two intervals", crashed=True)

    def shut_down(self) -> None:
        """The broker is stopping. That is nobody's crash, and no ERROR: clients just reconnect."""
        self.connection.input_ended("orderly")
        self._ended = True

    def leave(self) -> None:
        """The node that relays it is stopping, and the host goes on."""
        self.shut_down()
        self._agenda.advance()

    def abort(self) -> None:
        self.writable = False
        self.link.abort()
