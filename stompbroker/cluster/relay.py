"""Passes a client's bytes, unparsed, to the node that serves its host, and that node's back.

The owner is given all that the client has sent since its handshakes, less TLS. So it checks the
login itself, and does the WebSocket framing, which needs to know where a frame ends.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from stompbroker.cluster.channel import Channel
from stompbroker.cluster.switchboard import Switchboard
from stompbroker.cluster.view import NodeState
from stompbroker.node.host import CLIENT_PATIENCE
from stompbroker.node.waiting import none_left, until
from stompbroker.server.greeter import Greeter
from stompbroker.server.reception import Reception
from stompbroker.server.transport.layers import LayeredLink
from stompbroker.server.transport.link import Link


class Relays:
    """`retry_soon` is called when an owner has not taken a client."""

    def __init__(
        self, reception: Reception, switchboard: Switchboard, retry_soon: Callable[[], None]
    ) -> None:
        self._reception = reception
        self._switchboard = switchboard
        self._retry_soon = retry_soon
        self._all: set[_Relay] = set()

    def __len__(self) -> int:
        return len(self._all)

    def begin(self, greeter: Greeter, owner: NodeState) -> None:
        def dialled(channel: Channel | None) -> None:
            if channel is not None:
                self._join(greeter, channel)
            elif not greeter.ended:
                self._reception.keep_waiting(greeter)
                self._retry_soon()

        link = greeter.link
        client = {"peer": link.peer, "kind": link.kind, "names": greeter.certificate_names}
        self._switchboard.dial(owner, {"host": greeter.host, "client": client}, dialled)

    def _join(self, greeter: Greeter, channel: Channel) -> None:
        link, lobby = greeter.link, self._reception.lobby
        heard: bytes | None = bytes(greeter.heard)
        if isinstance(link, LayeredLink) and link.is_wrapped and not greeter.ended:
            heard = link.unwrap()
        if heard is None:
            greeter.fail("too much came before CONNECT")
        if heard is None or greeter.ended:
            channel.abort()
            return
        self._all.add(relay := _Relay(link, channel, self._all.discard))
        channel.attach(_FromOwner(relay), lobby)
        channel.write([heard])
        greeter.hand_over(_FromClient(relay), lobby)
        if channel.is_backed_up:
            link.set_reading(False)

    async def end(self, reactor: Any, patience: float, hurried: Callable[[], bool]) -> None:
        """The owners are given that long to end them in good order. Then clients read the rest."""
        ended = partial(none_left, list(self._all), lambda each: each.open)
        await until(reactor, patience, lambda: ended() or hurried())
        for relay in list(self._all):
            relay.close()
        unread = partial(
            none_left, list(self._all), lambda each: each in self._all and each.client.unsent
        )
        await until(reactor, CLIENT_PATIENCE, unread)


@dataclass(frozen=True)
class Elsewhere:
    """The place of a host that another node serves."""

    relays: Relays
    owner: NodeState

    def take(self, greeter: Greeter) -> None:
        self.relays.begin(greeter, self.owner)


@dataclass(eq=False)
class _Relay:
    client: Link
    channel: Channel
    on_lost: Callable[["_Relay"], None]
    open: bool = True

    def close(self) -> None:
        """Each end is still sent what has been written to it."""
        if self.open:
            self.open = False
            self.client.close()
            self.channel.close()


class _Side:
    """Receives from one end, and is not read from while the other is backed up."""

    def __init__(self, relay: _Relay, other: Link) -> None:
        self._relay = relay
        self._other = other

    def receive(self, data: bytes) -> None:
        if data and self._relay.open:
            self._other.write([data])

    def socket_backed_up(self) -> None:
        self._other.set_reading(False)

    def socket_drained(self) -> None:
        self._other.set_reading(True)

    def fail(self, reason: str, *, crashed: bool = False) -> None:
        self._relay.close()

    def connection_lost(self) -> None:
        self._relay.close()


class _FromClient(_Side):
    def __init__(self, relay: _Relay) -> None:
        super().__init__(relay, relay.channel)

    def input_ended(self) -> None:
        self._relay.channel.end_output()

    def connection_lost(self) -> None:
        self._relay.on_lost(self._relay)
        super().connection_lost()


class _FromOwner(_Side):
    def __init__(self, relay: _Relay) -> None:
        super().__init__(relay, relay.client)

    def input_ended(self) -> None:
        self._relay.close()
