"""A request for messages, held until some are there or its time is up."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.flow import Refusal
from stompbroker.core.headers.values import milliseconds, optional, whole_number

if TYPE_CHECKING:
    from stompbroker.core.delivery.subscription import Subscription
    from stompbroker.core.ports.clock import Timer

DESTINATION: Final = "/pull"
DEFAULT_TIMEOUT = 15_000
_LONGEST_TIMEOUT = 2**40


class Pull:
    """A waiting pull costs only credit in its subscription's window, and one timer."""

    def __init__(self, subscription: Subscription, headers: dict[str, str]) -> None:
        if not subscription.pulls_only:
            name = quoted(subscription.options.id or "")
            raise Refused(f"subscription {name} cannot pull: it needs activemq.prefetchSize:0")
        self._subscription = subscription
        self._agenda = subscription.context.agenda
        self.remaining = whole_number("count", optional(headers, "count") or "1", least=1)
        timeout = optional(headers, "timeout") or str(DEFAULT_TIMEOUT)
        self.timeout = milliseconds("timeout", timeout, least=0, most=_LONGEST_TIMEOUT) / 1000
        self._sent = 0
        self._awaits_socket = False
        self._timer: Timer | None = None

    def start(self) -> None:
        subscription = self._subscription
        if subscription.closed:
            return
        if subscription.pull is not None:
            subscription.pull.end()
        subscription.pull = self
        subscription.pulls += 1
        subscription.wake()
        if self.timeout:
            self._timer = self._agenda.later(self.timeout, self._time_up)
        else:
            self._time_up()

    def _time_up(self) -> None:
        self._timer = None
        self._agenda.serve_every_turn(self, True)

    def count_one(self) -> None:
        self._sent += 1
        self.remaining -= 1
        self._agenda.serve_every_turn(self, True)

    def serve(self) -> None:
        """End, unless more is there and only the store, the socket or the rate holds it up."""
        if self._subscription.pull is not self:
            return
        worth_waiting = {None, Refusal.SOCKET, Refusal.RATE if self._timer else None}
        if not self.remaining or worth_waiting.isdisjoint(self._subscription.upcoming()):
            self.end()
        elif self._subscription.connection.backed_up:
            # A socket can stay full for long, and every turn would meanwhile pay for this pull.
            self._agenda.serve_every_turn(self, False)
            self._awaits_socket = True

    def socket_drained(self) -> None:
        if self._awaits_socket:
            self._awaits_socket = False
            self._agenda.serve_every_turn(self, True)

    def end(self) -> None:
        self.cancel()
        subscription = self._subscription
        subscription.empty_pulls += not self._sent
        subscription.connection.outlet.mark(
            subscription, {"pull": "end", "pull-count": str(self._sent)}
        )

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._agenda.serve_every_turn(self, False)
        self._subscription.pull = None
