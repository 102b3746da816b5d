"""This node's channels: dialling, the cluster port, and cutting those of nodes that have died."""

import logging
import math
from collections.abc import Callable, Collection
from typing import Any

from twisted.internet.endpoints import HostnameEndpoint, connectProtocol

from stompbroker.cluster import introduction
from stompbroker.cluster.channel import Channel
from stompbroker.cluster.introduction import Introduction, Line
from stompbroker.cluster.view import NodeState
from stompbroker.config import HostPort
from stompbroker.core.engine.agenda import Steps
from stompbroker.node.placement import Parts
from stompbroker.server.descriptors import STOMP_RESERVE
from stompbroker.server.listeners import listen
from stompbroker.server.transport.tls import dialling_context

log = logging.getLogger("stompbroker.cluster")

# A node may be off the roster for this many seconds, as when it reconnects, and keep its channels.
GRACE = 2.0
# Past this many callers that have yet to prove themselves, the oldest is dropped.
MOST_UNPROVEN = 1000
WARNING_INTERVAL = 60.0

# It gives what will use the channel, or None if this node cannot meet the request.
Answerer = Callable[[Line], Callable[[Channel], None] | None]


class Switchboard:
    name: str  # this node's

    def __init__(self, parts: Parts, answerer: Answerer) -> None:
        self._reactor = parts.reactor
        self._lobby = parts.reception.lobby
        self._certificates = parts.certificates
        self._answerer = answerer
        self.secret: bytes | None = None
        self._dialling_tls = dialling_context()
        self._port: Any = None
        self._unproven: dict[Channel, None] = {}
        self._by_node: dict[str, set[Channel]] = {}
        self._missing_since: dict[str, float] = {}
        self._warned_at: dict[str, float] = {}

    def channels(self, node: str) -> list[Channel]:
        return list(self._by_node.get(node, ()))

    # Calling

    def dial(self, node: NodeState, request: Line, done: Callable[[Channel | None], None]) -> None:
        """`done` gets no channel if the request was not taken, and then nothing came of it."""
        secret, address = self.secret or b"", HostPort(node.host, node.port)

        def failed(reason: str) -> None:
            self._warn(node.name, f"cannot reach the node {node.name} at {address}: {reason}")
            done(None)

        def introduced(taken: bool) -> None:
            if not taken:
                channel.abort()
            done(channel if taken else None)

        def introduce(channel: Channel) -> Introduction:
            self._tie(channel, node.name)
            asked = {"from": self.name, **request}
            dialogue = introduction.calling(channel, secret, node.name, asked)
            return Introduction(channel, dialogue, self._lobby.clock, introduced, failed)

        tls = self._dialling_tls if node.tls else None
        channel = Channel(introduce, self._lobby, tls, dialled=True)
        endpoint = HostnameEndpoint(self._reactor, node.host, node.port, introduction.PATIENCE)
        connecting = connectProtocol(endpoint, channel)  # type: ignore[no-untyped-call]
        connecting.addErrback(lambda failure: failed(failure.getErrorMessage()))

    # Answering

    def open(self, address: HostPort) -> int:
        """Gives the port's number."""
        self._port = listen(self._reactor, address, self._accept, "[cluster] listen", STOMP_RESERVE)
        return int(self._port.getHost().port)

    def close(self) -> None:
        if self._port is not None:
            self._port.stopListening()

    def _accept(self, _: object) -> Channel | None:
        if self.secret is None:
            return None
        return Channel(self._introduce, self._lobby, self._certificates.contexts.nodes, False)

    def _introduce(self, channel: Channel) -> Introduction:
        def failed(reason: str) -> None:
            self._unproven.pop(channel, None)
            self._warn("", f"the cluster port has turned {channel.peer} away: {reason}")

        def introduced(request: Line) -> None:
            self._unproven.pop(channel, None)
            self._tie(channel, request["from"])
            use = self._answerer(request)
            introduction.say(channel, taken=use is not None)
            (use or Channel.close)(channel)

        if len(self._unproven) >= MOST_UNPROVEN:
            next(iter(self._unproven)).receiver.fail("too many callers are waiting")
        self._unproven[channel] = None
        dialogue = introduction.answering(channel, self.secret or b"", self.name)
        return Introduction(channel, dialogue, self._lobby.clock, introduced, failed)

    def _warn(self, subject: str, text: str) -> None:
        now = self._lobby.clock.monotonic()
        if now - self._warned_at.get(subject, -math.inf) >= WARNING_INTERVAL:
            self._warned_at[subject] = now
            log.warning("%s", text)

    # Nodes that have died

    def _tie(self, channel: Channel, node: str) -> None:
        channels = self._by_node.setdefault(node, set())
        channels.add(channel)
        channel.on_lost = lambda: channels.discard(channel)

    def cut_all_but(self, live: Collection[str]) -> None:
        """A node that is frozen or cut off closes nothing, so its clients would wait for ever."""
        now = self._lobby.clock.monotonic()
        self._by_node = {node: tied for node, tied in self._by_node.items() if tied}
        self._missing_since = {
            node: self._missing_since.get(node, now) for node in self._by_node if node not in live
        }
        for node, since in self._missing_since.items():
            if now - since >= GRACE:
                self._lobby.agenda.spawn(_cut(self.channels(node), now - GRACE))
        self._lobby.agenda.advance()


def _cut(channels: list[Channel], silent_since: float) -> Steps:
    """What an owner wrote before it left still goes to a client that reads slowly."""
    for channel in channels:
        if not channel.dialled or (channel.is_read and channel.last_heard <= silent_since):
            channel.abort()
        yield None
