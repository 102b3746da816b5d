"""What an operator can see and do of the process as a whole, beyond any one virtual host."""

from dataclasses import dataclass
from typing import Literal, Protocol

from stompbroker.config import Settings
from stompbroker.operations.facade import Operations


@dataclass(frozen=True)
class HostInfo:
    name: str
    node: str | None  # the one that serves it; None if none does, or without [cluster]
    # It is "moving" while it is opened, closed or between two nodes.
    state: Literal["serving", "moving", "standby", "failed"]
    cause: str | None = None  # why it has failed


@dataclass(frozen=True)
class NodeInfo:
    name: str
    address: str
    version: str
    leaving: bool
    local: bool  # It is the one that answers.
    hosts: tuple[str, ...]  # those that it serves
    lacks: tuple[str, ...]  # the hosts that other nodes' settings declare, and its own do not
    connections: int  # to its hosts, direct or relayed
    relayed: int  # the connections that it passes on to other nodes
    cpu: float  # the share of one core that it has used lately


@dataclass(frozen=True)
class Health:
    status: Literal["serving", "standby", "stopping"]
    cause: str | None = None  # given only while the database cannot be reached


@dataclass(frozen=True)
class Reloaded:
    """Settings are named as in `[broker] listen`."""

    applied: tuple[str, ...]
    needs_restart: tuple[str, ...]
    warnings: tuple[str, ...]


class Node(Protocol):
    """This is for the console's threads. Any method may raise an `OperationError`."""

    @property
    def settings(self) -> Settings:
        """Those in force, for all hosts. A reload replaces the object."""

    def health(self) -> Health:
        """It never waits."""

    def operations(self, host: str) -> Operations:
        """Those of a declared host, wherever it is served. Ask anew for each request."""

    def hosts(self) -> list[HostInfo]:
        """Each that the settings declare, in their order."""

    def nodes(self) -> list[NodeInfo]:
        """The live ones. There are none without [cluster]."""

    def reload(self, actor: str) -> Reloaded:
        """Read this node's settings again. Returns once they are in force."""

    def move(self, host: str, node: str, actor: str) -> HostInfo:
        """Returns once that node serves the host."""
