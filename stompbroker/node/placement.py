"""What decides which hosts this node serves, and where the clients of the others go."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stompbroker.node import host as one_host
from stompbroker.node.hosts import Hosts
from stompbroker.node.waiting import until
from stompbroker.operations import NotFound, Operations
from stompbroker.operations.node import Health, HostInfo, NodeInfo
from stompbroker.server.certificates import Certificates
from stompbroker.server.listeners import ListenError, Listeners
from stompbroker.server.reception import Place, Reception

log = logging.getLogger("stompbroker")


@dataclass(frozen=True)
class Parts:
    """The node, as a placement sees it."""

    reactor: Any
    hosts: Hosts
    reception: Reception
    listeners: Listeners
    certificates: Certificates
    announce: Callable[[str, dict[str, str]], None]  # a state, and the addresses for the banner
    give_up: Callable[[str], None]


class Placement(ABC):
    """It acts on how things stand and not on events, so `review` may be called at any time."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._reactor = parts.reactor
        self._hosts = parts.hosts
        self._stopping = False
        self._timer: Any = None

    def start(self) -> None:
        """It may raise ListenError."""
        self.review()

    def review(self) -> None:
        try:
            self._review()
        except ListenError as error:
            self._parts.give_up(str(error))
        self._parts.reception.places_changed()

    @abstractmethod
    def _review(self) -> None: ...

    def _review_in(self, seconds: float) -> None:
        if self._timer is None or not self._timer.active():
            self._timer = self._reactor.callLater(seconds, self.review)
        elif self._timer.getTime() > self._reactor.seconds() + seconds:
            self._timer.reset(seconds)

    def reconfigured(self) -> None:
        """A reload is also the way to have a failed host tried again at once."""
        self.review()

    @property
    def settled(self) -> bool:
        """Whether each host is served that can be."""
        return not self._hosts.in_transition

    def place_of(self, host: str, relayed: bool) -> Place | None:
        return self._hosts.sessions(host)

    @property
    def declared_by_nodes(self) -> Collection[str]:
        return ()

    @property
    def connections(self) -> int:
        return self._hosts.connections

    async def leave(self) -> None:
        """Takes no more clients, and closes every host."""
        self._stopping = True
        self._parts.listeners.close()
        self._parts.reception.dismiss()
        hosts = list(self._hosts)
        for host in hosts:
            host.close()
        if not await until(
            self._reactor,
            one_host.CLOSE_PATIENCE,
            lambda: all(host.state != "opening" for host in hosts),
        ):
            log.warning("stopping without an answer from the store")
        # Each step of closing has a limit of its own.
        await until(
            self._reactor,
            float("inf"),
            lambda: not any(host.state == "closing" or host.lingering for host in hosts),
        )

    # For the console's threads

    def operations(self, host: str) -> Operations:
        with suppress(KeyError):
            return self._hosts.declared[host].operations
        raise NotFound(f"there is no host {host}")

    @abstractmethod
    def health(self) -> Health: ...

    @abstractmethod
    def hosts(self) -> list[HostInfo]: ...

    @abstractmethod
    def nodes(self) -> list[NodeInfo]: ...

    @abstractmethod
    def move(self, host: str, node: str, actor: str) -> HostInfo: ...
