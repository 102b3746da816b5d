"""One connected client: its frames, one at a time, and its end."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol, cast

from stompbroker.config import User
from stompbroker.core.broker import Broker
from stompbroker.core.connection.dialects.artemis import with_window_in_bytes
from stompbroker.core.connection.read_ahead import ReadAhead
from stompbroker.core.connection.receipts import Receipts, receipt_with
from stompbroker.core.connection.requests import Requests
from stompbroker.core.connection.rights import Rights
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.peer import MessageOutlet, Peer
from stompbroker.core.delivery.queue.returns import Ending
from stompbroker.core.engine.agenda import Resumable, Steps, Wait
from stompbroker.core.errors import Full, Refused, quoted
from stompbroker.core.headers.address import Address
from stompbroker.core.headers.flow import flow_from_headers
from stompbroker.wire import Frame, FrameError

# No more frames are acted on while this many receipts are owed.
MOST_OWED = 20_000


class Client(Protocol):
    """The other end of a connection: a socket's session, the console's send, or a test."""

    def frames(self) -> Iterator[Frame]:
        """Those that have arrived. The caller may stop at any one, and ask again later."""

    def caught_up(self) -> None:
        """All frames so far have been acted on."""

    def write_receipts(self, receipts: list[str]) -> None: ...

    def ending(self, error: Refused | None) -> None:
        """No more frames will be acted on. What is owed still follows, and then `close`."""

    def close(self, error: Refused | None, receipt: str | None) -> None: ...


class Connection(Peer):
    def __init__(
        self,
        broker: Broker,
        client: Client,
        outlet: MessageOutlet,
        headers: dict[str, str],
        user: User | None = None,
        version: str = "1.2",
    ) -> None:
        """`headers` are those of CONNECT."""
        client_id = headers.get("client-id") or None
        dialect = broker.settings.dialect_of(user)
        taken = client_id in broker.client_ids and not broker.client_ids[client_id].leaving
        if taken and dialect == "activemq":
            raise Refused(f"client-id {quoted(client_id or '')} is already connected")
        if dialect == "artemis":
            headers = with_window_in_bytes(headers)
        # Unique over all runs. With no colon, dot or hyphen: other ids are built on it.
        connection_id = f"{next(broker.context.sequence):x}"
        super().__init__(
            connection_id, outlet, user, client_id, flow_from_headers(headers), version
        )
        self._broker, self._agenda, self._journal = broker, broker.agenda, broker.journal
        self._client = client
        self._ahead = ReadAhead(client.frames)
        self.forgiven = 0
        self.rights = Rights(self.id, user)
        self.upcoming = self._ahead.header_values
        self.requests = Requests(broker, self, self.rights, self.upcoming)
        self.subscriptions = self.requests.subscriptions.by_number
        self.transactions = self.requests.transactions
        self.connected_at = broker.clock.wall()

        self._steps: Steps | None = None  # of an unfinished frame, or of closing
        self._work: Resumable | None = None
        self._blocked = False  # by back-pressure
        self.suspended = False  # because the client does not read
        self._draining = False
        self._drains = 0  # how often the socket has drained since all subscriptions were woken
        self._reading_paused = False  # because of `max_buffered`
        self._delayed_since: float | None = None  # while the broker keeps its frames waiting
        self._time_delayed = 0.0

        self._receipt: str | None = None  # asked for by the frame in hand
        self._receipts = Receipts(broker.journal, client.write_receipts, self.wake)

        self._input_ending: Ending | None = None
        self._error: tuple[Refused, str | None] | None = None
        self._when_gone: list[Callable[[], None]] | None = []
        broker.peers[self.id] = self
        if client_id is not None and not taken:
            broker.client_ids[client_id] = self

    # For subscriptions and operators

    @property
    def sent(self) -> int:
        return self.requests.publisher.sent

    def forgive(self) -> None:
        self.forgiven += 1
        self._broker.context.forgiven += 1

    def expect_reply(self, reply_to: str) -> None:
        self.requests.dead_ends.note(reply_to)

    def may_read(self, name: Address) -> bool:
        return self.rights.may_read(name)

    def unsettled(self) -> list[Message]:
        return self.requests.unsettled()

    def time_unheard(self) -> float:
        since = self._delayed_since
        return self._time_delayed + (0 if since is None else self._broker.clock.monotonic() - since)

    def reconfigure(self) -> Steps:
        self.requests.reconfigure()
        for subscription in list(self.subscriptions.values()):
            subscription.reconfigure()
            yield None

    def change_user(self, user: User | None) -> Steps:
        """Raises `Refused` if it has lost the right to something that it is subscribed to."""
        if user != self.user and not self.closed:
            self.user = self.rights.user = user
            self.requests.reconfigure()
            yield from self.requests.subscriptions.check_rights()

    def drain(self) -> None:
        """Nothing more is delivered to it, while its frames are still acted on."""
        self._draining = self.backed_up = True

    # From the client

    def wake(self) -> None:
        """There are frames to act on, or receipts to write."""
        self._agenda.schedule(self)

    def socket_drained(self) -> None:
        self.backed_up = self._draining or self._input_ending == "orderly" or self.closed
        self.suspended = False
        self.wake()
        if len(self.subscriptions) <= self._agenda.few:
            for subscription in self.subscriptions.values():
                subscription.socket_drained()
            return
        self._drains += 1
        if self._drains == 1:
            self._agenda.spawn(self._wake_subscriptions())

    def _wake_subscriptions(self) -> Steps:
        """If the socket fills and drains meanwhile, those that were woken may have refused."""
        while drains := self._drains:
            for subscription in list(self.subscriptions.values()):
                if not subscription.closed:
                    subscription.socket_drained()
                yield None
            self._drains -= drains

    def set_paused(self, paused: bool) -> None:
        """Its answers may be waiting in the socket, so this time does not count against it."""
        self._reading_paused = paused
        if paused:
            self._start_delay()
        else:
            self.wake()

    def input_ended(self, ending: Ending) -> None:
        """It closes once it has acted on the frames that have arrived."""
        self._input_ending = self._input_ending or ending
        self.leaving = True
        self.backed_up = self.backed_up or ending == "orderly"
        self.wake()

    # Frames

    def serve(self) -> None:
        self._receipts.begin()
        try:
            if self._work is None or self._continue_work():
                self._act_on_frames()
        except Refused as refusal:
            self._end("full" if isinstance(refusal, Full) else "lost", refusal, self._receipt)
        except FrameError as malformed:
            self._end("lost", Refused(str(malformed)), malformed.receipt)
        except Exception as error:
            self._agenda.on_failure(error)
            failure = Refused("the broker could not handle this frame; see its log")
            self._end("lost", failure, self._receipt)
        self._receipts.confirm_earned()

    def _act_on_frames(self) -> None:
        if self.closed or self._blocked:
            return
        if self.suspended and self._input_ending is None:
            # From here on its frames wait through its own fault, so its timeouts run.
            self._end_delay()
            return
        agenda, journal, requests = self._agenda, self._journal, self.requests
        publisher, receipts, steps_left = requests.publisher, self._receipts, agenda.stride
        for command, headers, body in self._ahead.frames():
            receipt = self._receipt = headers.pop("receipt", None)
            if command == "DISCONNECT":
                self._end("orderly", disconnected=True)
                return
            if (steps := requests.act(command, headers, body)) is None:
                if receipt is not None:
                    receipts.earned.append(receipt)
            else:
                self._begin_work(self._finish_frame(command, steps))
                if not self._continue_work():
                    return
                steps_left = 1
            if journal.worth_starting:
                receipts.confirm_earned()
                journal.submit()
            if publisher.wait is not None:
                self._block()
                return
            steps_left -= 1
            if not steps_left:
                if agenda.out_of_time():
                    self._start_delay()
                    agenda.resume_later(self)
                    return
                steps_left = agenda.stride
        if self._delayed_since is not None:
            self._end_delay()
        if self._input_ending is not None:
            self._end(self._input_ending)
        elif receipts.owed_count > MOST_OWED:
            publisher.wait = journal.when_all_committed
            self._block()
        else:
            self._client.caught_up()

    def _finish_frame(self, command: str, steps: Steps) -> Steps:
        yield from steps
        requests = self.requests
        headers, requests.receipt_headers = requests.receipt_headers, None
        if requests.publisher.duplicate:
            headers, requests.publisher.duplicate = {"duplicate": "true"}, False
        if self._receipt is not None:
            receipt = receipt_with(self._receipt, headers) if headers else self._receipt
            self._receipts.earned.append(receipt)
        if requests.after_receipt is not None:
            step, requests.after_receipt = requests.after_receipt, None
            self._receipts.confirm_earned()
            # A pull or a new subscription starts only once this client's sends are in their queues.
            self._receipts.confirm(self.send_ticket, step)
        if command == "NACK" and self._journal.congested:
            requests.publisher.wait = self._journal.when_all_committed

    def _begin_work(self, steps: Steps) -> Resumable:
        self._steps, self._work = steps, Resumable(self._agenda, steps, self)
        return self._work

    def _continue_work(self) -> bool:
        """Whether it has ended. Later frames wait until then."""
        assert self._work is not None
        if not self._work.run():
            self._start_delay()
            return False
        self._steps = self._work = None
        if self.requests.publisher.wait is not None and not self.closed:
            self._block()
        return not self._blocked

    def _block(self) -> None:
        wait: Wait | None = self.requests.publisher.wait
        assert wait is not None
        self.requests.publisher.wait, self._blocked = None, True
        self._start_delay()
        wait(self._unblock)

    def _unblock(self) -> None:
        self._blocked = False
        self.wake()

    def _start_delay(self) -> None:
        if self._delayed_since is None:
            self._delayed_since = self._broker.clock.monotonic()

    def _end_delay(self) -> None:
        if not self._reading_paused:
            self._time_delayed, self._delayed_since = self.time_unheard(), None

    # Ending

    def fail(self, reason: str, *, lost: bool = False) -> None:
        self._end("lost" if lost else "orderly", Refused(reason))

    def sends_withdrawn(self, reason: str) -> None:
        if self._receipts.withdrawn:
            return
        unconfirmed = self._receipts.withdraw()
        if not self.closed:
            self._end("full", Full(reason), unconfirmed)
            return
        self._error = Full(reason), unconfirmed
        self._client.ending(self._error[0])
        if self._when_gone is None:
            self._close()

    def when_gone(self, callback: Callable[[], None]) -> None:
        if self._when_gone is None:
            callback()
        else:
            self._when_gone.append(callback)

    def _end(
        self,
        ending: Ending,
        error: Refused | None = None,
        receipt: str | None = None,
        disconnected: bool = False,
    ) -> None:
        """`receipt` is for the ERROR. `disconnected` says that the frame in hand is DISCONNECT."""
        if self.closed:
            return
        self.closed = self.leaving = self.backed_up = True
        if error is not None:
            # A traceback would keep the frame, and its body, for as long as this connection.
            error.__traceback__ = error.__context__ = error.__cause__ = None
            self._error = error, receipt
        self._client.ending(error)
        work = self._begin_work(self._closing(self._steps, ending, disconnected))
        # When many workers leave at once, their first steps must not all go before short work.
        few, subscriptions = self._agenda.few, self.subscriptions.values()
        work.long = len(subscriptions) > few or sum(len(each.held) for each in subscriptions) > few
        work.wake()

    def _closing(self, unfinished: Steps | None, ending: Ending, disconnected: bool) -> Steps:
        if unfinished is not None:
            with suppress(Refused):
                yield from unfinished
        self._receipts.confirm_earned()
        try:
            yield from self.requests.close(ending)
        except Exception as error:
            self._agenda.on_failure(error)
        if disconnected and self._receipt is not None:
            self._receipts.earn_last(self._receipt)
        self._receipts.confirm_earned()
        ticket = self.send_ticket if disconnected and not self._receipts.withdrawn else 0
        self._receipts.confirm(ticket, self._close)
        self._leave()

    def _leave(self) -> None:
        broker = self._broker
        del broker.peers[self.id]
        broker.memory.departed.add(self)
        if self.client_id is not None and broker.client_ids.get(self.client_id) is self:
            del broker.client_ids[self.client_id]
        callbacks, self._when_gone = self._when_gone or [], None
        for callback in callbacks:
            callback()

    def _close(self) -> None:
        self._client.close(*self._error or (None, None))


def connections_of(broker: Broker) -> dict[str, Connection]:
    """By id. The floors below this one know them only as peers."""
    return cast("dict[str, Connection]", broker.peers)
