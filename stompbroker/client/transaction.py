"""Sends and acknowledgements that take effect together or not at all."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from stompbroker.client import jobs
from stompbroker.client.errors import ConnectionLost, StompError
from stompbroker.client.frames import prepare_send
from stompbroker.client.message import ACK, Message, Outcome, nack
from stompbroker.client.session import Session


class Transaction:
    """Made by `Connection.transaction`. It is aborted if the connection is lost."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._link = session.await_link()
        self._header = {"transaction": session.new_id()}
        self._receipts = [session.request(self._link, "BEGIN", self._header)]
        self._settled: list[Message] = []
        self._open = True

    def send(
        self,
        destination: str,
        body: str | bytes,
        headers: Mapping[str, str] | None = None,
        *,
        dedup_id: str | None = None,
        unique_key: str | None = None,
        unique_mode: jobs.UniqueMode = "replace",
    ) -> None:
        """The message is sent at the commit."""
        self._check_open()
        job = jobs.send_headers(dedup_id, unique_key, unique_mode)
        jobs.check_supported(self._link, job)
        prepared, data = prepare_send(destination, body, headers, native=self._link.native)
        prepared |= job | self._header
        self._receipts.append(self._session.request(self._link, "SEND", prepared, data))
        self._link.drain(self._session.timeout)

    def ack(self, message: Message) -> None:
        self._settle(message, ACK)

    def nack(
        self,
        message: Message,
        *,
        requeue: bool = True,
        reason: str | None = None,
        delay: float | None = None,
    ) -> None:
        self._settle(message, nack(requeue, reason, delay))

    def _settle(self, message: Message, outcome: Outcome) -> None:
        self._check_open()
        acknowledger = message._acknowledger
        if acknowledger.session is not self._session:
            raise ValueError("the message was received on another connection")
        self._receipts.append(acknowledger.request(message, outcome, self._header))
        self._settled.append(message)

    def _check_open(self) -> None:
        if not self._open:
            raise ValueError("the transaction has ended")
        if self._session.link is not self._link:
            self._confirm_steps()
            raise ConnectionLost("the transaction was aborted: the connection was lost")

    def _confirm_steps(self) -> None:
        try:
            for receipt in self._receipts:
                receipt.wait()
        except ConnectionLost as error:
            raise ConnectionLost(f"the transaction was aborted: {error}") from None

    def _abort(self) -> None:
        # The broker leaves these with their consumers, so they can be settled again.
        for message in self._settled:
            message._settled = False
        with suppress(StompError):  # A lost connection aborts the transaction too.
            self._session.request(self._link, "ABORT", self._header).wait()


@contextmanager
def transaction(session: Session) -> Iterator[Transaction]:
    begun = Transaction(session)
    try:
        yield begun
        # ActiveMQ stays open after refusing a step, and would commit the others.
        begun._confirm_steps()
    except BaseException:
        begun._abort()
        raise
    finally:
        begun._open = False
    session.request(begun._link, "COMMIT", begun._header).wait()
