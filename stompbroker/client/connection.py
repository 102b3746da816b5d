"""`Connection`, through which a program sends and subscribes."""

import math
import ssl
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Literal, Self

from stompbroker.client import jobs
from stompbroker.client.consumer import Consumer
from stompbroker.client.dialer import DEFAULT_PORT, Dialer, Endpoint
from stompbroker.client.errors import StompError
from stompbroker.client.frames import prepare_send
from stompbroker.client.receipts import Receipt
from stompbroker.client.session import Session, log
from stompbroker.client.subscription import DURABLE_NAME, Options, Subscription
from stompbroker.client.transaction import Transaction, transaction

DEFAULT_ADDRESS = f"127.0.0.1:{DEFAULT_PORT}"


class Connection:
    """A connection to whichever of `addresses` serves. Threads may share it.

    Times are in seconds. `timeout` bounds each wait for the broker's answer. After a loss the
    client reconnects and subscribes again, trying for `reconnect_timeout`. With `resend` it also
    repeats the sends that were not confirmed, wherever the broker is sure to store each once.
    """

    def __init__(
        self,
        addresses: str | Sequence[str] = DEFAULT_ADDRESS,
        *,
        login: str | None = None,
        passcode: str | None = None,
        client_id: str | None = None,
        tls: ssl.SSLContext | None = None,
        heartbeat: float = 5.0,
        timeout: float = 30.0,
        reconnect_timeout: float = 60.0,
        resend: bool = False,
        vhost: str | None = None,
    ) -> None:
        texts = addresses.split(",") if isinstance(addresses, str) else addresses
        if not texts:
            raise ValueError("give at least one address")
        if not isinstance(tls, ssl.SSLContext | None):
            raise TypeError("tls must be an ssl.SSLContext, such as ssl.create_default_context()")
        if not 0 <= heartbeat < math.inf:
            raise ValueError(f"heartbeat must be 0 or more seconds, not {heartbeat!r}")
        if not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be above 0 seconds, not {timeout!r}")
        if not reconnect_timeout >= 0:
            raise ValueError(f"reconnect_timeout must be 0 or more, not {reconnect_timeout!r}")
        if resend and not reconnect_timeout:
            raise ValueError("resend needs a reconnect_timeout above 0")
        identity = {"login": login, "passcode": passcode, "client-id": client_id, "host": vhost}
        dialer = Dialer(
            addresses=list(dict.fromkeys(map(Endpoint.parse, texts))),
            identity={name: value for name, value in identity.items() if value is not None},
            tls=tls,
            heartbeat_ms=math.ceil(heartbeat * 1000),
            timeout=timeout,
        )
        # A login that CONNECT cannot carry must raise here, and not in a dialling thread.
        dialer.connect_frame(dialer.addresses[0])
        self._client_id = client_id
        self._session = Session(dialer, reconnect_timeout, resend)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            # After Ctrl-C or `sys.exit`, nobody wants to wait out a reconnect.
            self._session.close(await_resends=kind is None or issubclass(kind, Exception))
        except StompError as error:
            if kind is None:
                raise
            # Raising here would hide the exception that is already leaving the block.
            if not issubclass(kind, StompError):
                log.warning("%s", error)

    def send(
        self,
        destination: str,
        body: str | bytes,
        headers: Mapping[str, str] | None = None,
        *,
        wait: bool = True,
        dedup_id: str | None = None,
        unique_key: str | None = None,
        unique_mode: jobs.UniqueMode = "replace",
    ) -> Receipt:
        """Send a message and wait until the broker confirms it.

        Without `wait`, the receipt's own `wait` gives the outcome, or failing that `close` does.
        A second send with one `dedup_id` adds nothing. `unique_mode` says what becomes of a
        message with the same `unique_key` that is still waiting.
        """
        session = self._session
        job = jobs.send_headers(dedup_id, unique_key, unique_mode)
        session.receipts.check_process()
        # The link cannot be dropped between these steps, so no send falls between two links.
        with session.changed:
            link = session.await_link()
            jobs.check_supported(link, job)
            prepared, data = prepare_send(destination, body, headers, native=link.native)
            receipt = session.send(link, prepared | job, data, report_on_close=not wait)
        if wait:
            receipt.wait()
        else:
            link.drain(session.timeout)
        return receipt

    def subscribe(
        self,
        destination: str,
        *,
        selector: str | None = None,
        tags: str | None = None,
        prefetch: int | Literal["auto"] | None = None,
        window_size: int | None = None,
        max_rate: float | None = None,
        durable: str | None = None,
        optimize_acknowledge: bool = False,
        lease: float | None = None,
        catch_up: bool = False,
        headers: Mapping[str, str] | None = None,
    ) -> Consumer:
        """Subscribe, and wait until the broker confirms. With `prefetch=0` messages are pulled."""
        if durable is not None:
            self._need_client_id()
        options = Options(
            destination=destination,
            selector=selector,
            tags=tags,
            prefetch=prefetch,
            window_size=window_size,
            max_rate=max_rate,
            durable=durable,
            optimize_acknowledge=optimize_acknowledge,
            lease=lease,
            catch_up=catch_up,
            extra_headers=dict(headers or {}),
        )
        subscription = Subscription(self._session, options)
        consumer = Consumer(self._session, subscription)
        self._session.receipts.check_process()
        with self._session.changed:
            subscription.attach(self._session.await_link())
            confirmation = subscription.confirmation
        try:
            if confirmation:
                confirmation.wait()
                with self._session.changed:
                    subscription.check_confirmation(confirmation)
            if subscription.refusal:
                raise subscription.refusal
        except BaseException:
            consumer.close()
            raise
        return consumer

    def delete_durable(self, name: str) -> None:
        """Delete a durable subscription and its messages. Close its consumer first."""
        self._need_client_id()
        session = self._session
        headers = {"id": session.new_id(), DURABLE_NAME: name}
        session.request(session.await_link(), "UNSUBSCRIBE", headers).wait()

    def transaction(self) -> AbstractContextManager[Transaction]:
        """A `with` block that commits when it ends, and aborts on an exception."""
        return transaction(self._session)

    def close(self) -> None:
        """Disconnect once the broker has dealt with all that was sent.

        Raises if a send that nobody waited for was not confirmed.
        """
        self._session.close()

    def _need_client_id(self) -> None:
        if self._client_id is None:
            raise ValueError("a durable subscription needs a connection with a client_id")
