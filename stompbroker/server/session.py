"""One client's conversation, from CONNECT to the close, over any transport."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from stompbroker.config import User
from stompbroker.core.connection.connection import Connection
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.ports.clock import Timer
from stompbroker.server import handshake
from stompbroker.server.heartbeat import Heartbeat
from stompbroker.server.outbox import Outbox
from stompbroker.server.requests import Requests
from stompbroker.server.transport.link import Link
from stompbroker.wire import FrameError, FrameReader, encode_frame

if TYPE_CHECKING:
    from stompbroker.server.sessions import Sessions

log = logging.getLogger("stompbroker.server")

# Nobody gets to make the broker buffer much before logging in.
BODY_BEFORE_CONNECT = 64 * 1024
# A client is not read from while this much waits for it to read, or this many receipts are owed.
MOST_UNREAD = 1024 * 1024
MOST_OWED = 20_000


class Session:
    def __init__(self, sessions: Sessions, link: Link) -> None:
        self._sessions = sessions
        self._link = link
        self.broker = sessions.broker
        self._outbox = Outbox(self)
        self._heartbeat = Heartbeat(self.broker.clock)
        limits = sessions.frame_limits
        self._reader = FrameReader(
            replace(limits, max_body=min(limits.max_body, BODY_BEFORE_CONNECT))
        )
        self._connection: Connection | None = None
        self._requests: Requests | None = None
        self._connect_receipt: str | None = None
        self._pauses: set[str] = set()  # the reasons for not reading
        self._unread: int | None = None  # bytes written since the socket backed up
        self._input_ended = False
        self._ended = False  # no more frames are acted on
        self._writable = True
        timeout = self.broker.settings.limits.connect_timeout
        self._connect_timer: Timer | None = self.broker.later(timeout, self._connect_timed_out)

    # From the transport

    def receive(self, data: bytes) -> None:
        if not self._ended:
            self._heartbeat.last_heard = self.broker.clock.monotonic()
            self._reader.feed(data)
            self._act_on_frames()

    def input_ended(self) -> None:
        """The client will send no more, though it may still read what it is owed."""
        self._input_ended = True
        self._act_on_frames()

    def connection_lost(self) -> None:
        self._writable = False
        self.socket_backed_up()  # frames may still be held, and meanwhile it must be given nothing
        self._sessions.discard(self)
        self.input_ended()

    def socket_backed_up(self) -> None:
        self._unread = self._unread or 0
        if self._connection is not None:
            self._connection.backed_up = True

    def socket_drained(self) -> None:
        self._unread = None
        self._resume("unread")
        if self._connection is not None:
            self._connection.socket_drained()
            self.broker.advance()

    # Frames

    def _act_on_frames(self) -> None:
        if self._holding_frames:
            return
        try:
            if self._connection is None and not self._ended:
                self._read_connect()
            if self._requests is not None and not self._ended:
                self._read_requests(self._requests)
        except Refused as refusal:
            self.fail(str(refusal), receipt=self._receipt)
        except FrameError as error:
            self.fail(str(error), receipt=error.receipt)
        except Exception:
            log.exception("a frame from %s could not be handled", self._link.peer)
            self.fail("the broker could not handle this frame; see its log", receipt=self._receipt)
        if self._input_ended and not self._holding_frames and not self._ended:
            self._end(crashed=True)
            self._outbox.confirm(0, self._close)
        self.broker.advance()

    def _read_requests(self, requests: Requests) -> None:
        finished = requests.act_on(self._reader)
        if self._connection is not None and self._connection.closed:
            self._end(crashed=False)
        elif not finished or self._outbox.owed > MOST_OWED:
            self._wait_for_disk()

    @property
    def _holding_frames(self) -> bool:
        return "login" in self._pauses or "disk" in self._pauses

    @property
    def _receipt(self) -> str | None:
        """Asked for by the frame in hand."""
        return self._connect_receipt if self._requests is None else self._requests.receipt

    # Connecting

    def _read_connect(self) -> None:
        if (frame := next(self._reader.frames(), None)) is None:
            return
        command, headers, _ = frame
        self._connect_receipt = headers.get("receipt")
        if command not in ("CONNECT", "STOMP"):
            raise Refused(f"the first frame must be CONNECT, not {quoted(command)}")
        trimmed = {name: value.strip() for name, value in headers.items()}
        agreement = handshake.agree(trimmed)
        self._outbox.version = agreement.version
        logins = self._sessions.logins
        if logins.admits_anonymously(headers):
            self._admit(trimmed, agreement, None)
        else:
            self._pause("login")
            logins.check(headers, self._link.peer, partial(self._logged_in, trimmed, agreement))

    def _logged_in(
        self, headers: dict[str, str], agreement: handshake.Agreement, verdict: User | Refused
    ) -> None:
        self._resume("login")
        if self._ended:
            return
        try:
            if isinstance(verdict, Refused):
                raise verdict
            self._admit(headers, agreement, verdict)
        except Refused as refusal:
            self.fail(str(refusal), receipt=self._receipt)
        self._act_on_frames()

    def _admit(
        self, headers: dict[str, str], agreement: handshake.Agreement, user: User | None
    ) -> None:
        client = self._connection = Connection(self.broker, self._outbox, headers, user)
        self._requests = Requests(client, self._outbox, self._close)
        version = self._reader.version = agreement.version
        client.details = {"peer": self._link.peer, "transport": self._link.kind, "version": version}
        client.details["heart_beat"] = f"{agreement.our_beat},{agreement.their_beat}"
        self._reader.limits = self._sessions.frame_limits
        self._cancel_connect_timer()
        self._outbox.add(handshake.connected(agreement, client.id, headers))
        if agreement.our_beat:
            self._heartbeat.beat(agreement.our_beat, self._write_beat)
        if agreement.their_beat:
            self._heartbeat.watch(agreement.their_beat, self.broker.reply(self._fell_silent))

    def _connect_timed_out(self) -> None:
        self._connect_timer = None
        timeout = self.broker.settings.limits.connect_timeout
        cause = ": the frame has no NUL at its end" if self._reader.awaiting_nul else ""
        self.fail(f"not connected within connect_timeout ({timeout:g} s){cause}")

    def _cancel_connect_timer(self) -> None:
        if self._connect_timer is not None:
            self._connect_timer.cancel()
            self._connect_timer = None

    # Writing, and back-pressure

    def write(self, frames: list[bytes], size: int) -> None:
        if not self._writable:
            return
        if not self.broker.store.holds_lock():
            # Another broker may be serving, so nothing said from here can be trusted.
            self.abort()
            return
        if self._unread is not None:
            self._unread += size
            if self._unread > MOST_UNREAD:
                self._pause("unread")
        self._heartbeat.last_written = self.broker.clock.monotonic()
        self._link.write(frames)

    def _write_beat(self) -> None:
        if self._unread is None:
            self.write([b"\n"], 1)

    def _wait_for_disk(self) -> None:
        """Take no more frames from a client that outruns the disk, until the disk catches up."""

        def go_on() -> None:
            self._resume("disk")
            self._act_on_frames()

        def in_a_turn_of_its_own() -> None:
            self.broker.later(0, go_on)

        self._pause("disk")
        self.broker.journal.when_committed(self.broker.journal.latest, in_a_turn_of_its_own)

    def _pause(self, reason: str) -> None:
        self._pauses.add(reason)
        self._heartbeat.listening = False
        self._link.set_reading(False)

    def _resume(self, reason: str) -> None:
        if reason in self._pauses:
            self._pauses.remove(reason)
            if not self._pauses:
                self._heartbeat.listening = True
                self._heartbeat.last_heard = self.broker.clock.monotonic()
                self._link.set_reading(True)

    # Ending

    def fail(
        self, reason: str, *, receipt: str | None = None, crashed: bool = False, again: bool = False
    ) -> None:
        """The receipts that are owed, one ERROR, and the close.

        `again` is for when what was owed has been cancelled, an earlier close with it.
        """
        if self._ended and not again:
            return
        log.warning("closing the connection from %s: %s", self._link.peer, reason)
        self._end(crashed)
        headers = {"message": reason}
        if receipt is not None:
            headers["receipt-id"] = receipt
        if self._connection is None:
            headers["version"] = ",".join(handshake.VERSIONS)
        # Before CONNECTED the client's version is unsettled, and all can read 1.0.
        error = encode_frame("ERROR", headers, version=self._reader.version)
        self._outbox.confirm(0, partial(self._close, error))

    def shut_down(self) -> None:
        """The broker is stopping. That is nobody's crash, and no ERROR: clients just reconnect."""
        if not self._ended:
            self._end(crashed=False)
            self._outbox.confirm(0, self._close)

    @property
    def unsent(self) -> int:
        return self._link.unsent

    def abort(self) -> None:
        self._writable = False
        self._link.abort()

    def _fell_silent(self) -> None:
        self.fail("no heart-beat for two intervals", crashed=True)

    def _end(self, crashed: bool) -> None:
        self._ended = True
        self._cancel_connect_timer()
        self._heartbeat.stop()
        if self._connection is not None:
            self._connection.close(crashed)

    def _close(self, last_frame: bytes = b"") -> None:
        if last_frame:
            self._outbox.add(last_frame)
        self._outbox.flush()
        if self._writable:
            self._writable = False
            self._link.close()
