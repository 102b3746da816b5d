"""The frames of a connected client: each to the core, and its receipt to the outbox."""

from collections.abc import Callable
from itertools import chain

from stompbroker.core.connection.connection import Connection
from stompbroker.core.delivery import pull
from stompbroker.core.errors import Refused, TooSoon, quoted
from stompbroker.core.headers.values import required
from stompbroker.server.outbox import Outbox
from stompbroker.wire import Frame, FrameReader

_ADDING = frozenset({"SEND", "NACK", "COMMIT"})


class Requests:
    def __init__(self, client: Connection, outbox: Outbox, close: Callable[[], None]) -> None:
        """`close` ends the connection, once a DISCONNECT has had its receipt."""
        self._connection = client
        self._outbox = outbox
        self._close = close
        self._journal = client.broker.journal
        self._ticket = 0  # covers all that this connection's frames have changed
        self._changes = 0  # the journal's count when that was last brought up to date
        self._earned: list[str] = []  # receipts, by the frames of this read so far
        self._put_off: list[Frame] = []  # at most one, which goes before those still unread
        self.receipt: str | None = None  # asked for by the frame in hand

    def act_on(self, reader: FrameReader) -> bool:
        """False if it has left frames unread, because the broker has enough to do for now."""
        client, broker, journal = self._connection, self._connection.broker, self._journal
        self._changes = journal.changes
        put_off, self._put_off = self._put_off, []
        try:
            for command, headers, body in chain(put_off, reader.frames()):
                receipt = self.receipt = headers.pop("receipt", None)
                step = None
                if command == "SEND" and headers.get("destination") != pull.DESTINATION:
                    client.send(headers, body)
                elif command == "ACK":
                    client.ack(headers)
                else:
                    step = self._act(command, headers)
                if receipt is not None:
                    self._earned.append(receipt)
                if step is not None:
                    self._confirm_earned()
                    # For a pull or a new subscription, what this client has sent counts as there.
                    self._outbox.confirm(client.send_ticket, step)
                    if client.closed:
                        break
                if command in _ADDING:
                    if journal.worth_starting:
                        self._confirm_earned()
                        journal.submit()
                    if broker.crowded:
                        return False
        except TooSoon:
            if receipt is not None:
                headers["receipt"] = receipt
            self._put_off = [(command, headers, body)]
            return False
        finally:
            self._confirm_earned()
        return True

    def _act(self, command: str, headers: dict[str, str]) -> Callable[[], None] | None:
        """Returns the step, if any, that must follow the frame's receipt."""
        client = self._connection
        match command:
            case "SEND":
                return client.pull(headers).start
            case "SUBSCRIBE":
                if self._outbox.version != "1.0":
                    required(headers, "id")
                return client.subscribe(headers).start
            case "UNSUBSCRIBE":
                client.unsubscribe(headers)
            case "NACK":
                client.nack(headers)
            case "BEGIN":
                client.begin(headers)
            case "COMMIT":
                client.commit(headers)
            case "ABORT":
                client.abort(headers)
            case "DISCONNECT":
                client.close()
                self._ticket = self._journal.latest  # also covers what ack:auto has settled
                return self._close
            case "CONNECT" | "STOMP":
                raise Refused(f"{command} on a connection that is already connected")
            case _:
                raise Refused(f"unknown command {quoted(command)}")
        return None

    def _confirm_earned(self) -> None:
        """The receipts of one read wait together, for all that this connection has changed."""
        journal = self._journal
        if journal.changes != self._changes:
            self._changes, self._ticket = journal.changes, journal.latest
        if self._earned:
            earned, self._earned = self._earned, []
            self._outbox.confirm(self._ticket, earned)
