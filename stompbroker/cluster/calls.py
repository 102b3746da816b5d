"""A host's operations, asked for on one node and carried out on another."""

import inspect
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from stompbroker.cluster import codec
from stompbroker.cluster.channel import Channel
from stompbroker.cluster.switchboard import Switchboard
from stompbroker.cluster.turnstile import Turnstile
from stompbroker.cluster.view import NodeState
from stompbroker.cluster.watcher import QUICK_POLL, Watcher
from stompbroker.node.placement import Parts
from stompbroker.node.waiting import in_thread
from stompbroker.operations import (
    Conflict,
    Invalid,
    NotFound,
    OperationError,
    Operations,
    Unavailable,
)
from stompbroker.operations.thread_call import Answer
from stompbroker.server.lobby import Lobby
from stompbroker.server.reception import HOST_PATIENCE

log = logging.getLogger("stompbroker.cluster")

METHODS = {
    name
    for name, _ in inspect.getmembers(Operations, inspect.isfunction)
    if not name.startswith("_") and name not in ("attach", "reconfigure", "detach")
}
_ERRORS = {kind.status: kind for kind in (Invalid, NotFound, Conflict, Unavailable)}
_OTHER_VERSION = "the node that serves this host has another version; use its own console"


class RemoteOperations:
    """It has the methods of `Operations`, and follows a host that moves."""

    serving = False

    def __init__(
        self,
        host: str,
        parts: Parts,
        watcher: Watcher,
        switchboard: Switchboard,
        turnstile: Turnstile,
    ) -> None:
        self._host = host
        self._turnstile = turnstile
        self._parts = parts
        self._local = parts.hosts.declared[host].operations
        self._watcher = watcher
        self._switchboard = switchboard

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in METHODS:
            raise AttributeError(name)
        return partial(self._call, name)

    def _call(self, method: str, /, *arguments: object, **keywords: object) -> Any:
        request = codec.encode([method, arguments, keywords])
        with self._turnstile.turn() as reached:
            reply = self._deliver(request, reached)
        if reply is None:
            return getattr(self._local, method)(*arguments, **keywords)
        return _result(reply)

    def _deliver(self, request: bytes, reached: Callable[[], None]) -> bytes | None:
        """Gives the owner's reply, or None if the host has come to this node."""
        deadline = time.monotonic() + HOST_PATIENCE
        while not self._local.serving:
            view = self._watcher.view
            owner = view.owners.get(self._host)
            if owner is not None and (reply := self._exchange(owner, request, reached)) is not None:
                return reply
            if cause := view.failure(self._host) or self._watcher.error:
                raise Unavailable(f"the host {self._host} is not served: {cause}")
            if time.monotonic() > deadline:
                where = f": its node {owner.name} does not answer" if owner else " just now"
                raise Unavailable(f"the host {self._host} cannot be reached{where}")
            time.sleep(QUICK_POLL)
        return None

    def _exchange(
        self, owner: NodeState, request: bytes, reached: Callable[[], None]
    ) -> bytes | None:
        """None if nothing was begun, so that it is safe to ask again."""
        answer: Answer[bytes | None] = Answer()

        def lost() -> None:
            answer.fail(Unavailable(f"the node {owner.name} stopped before it could answer"))

        def dialled(channel: Channel | None) -> None:
            if channel is None:
                answer.give(None)
                return
            reached()
            lobby = self._parts.reception.lobby
            channel.attach(_Message(channel, lambda reply: replied(channel, reply), lost), lobby)
            channel.write([request, b"\n"])

        def replied(channel: Channel, reply: bytes) -> None:
            answer.give(reply)
            channel.close()

        dial = partial(self._switchboard.dial, owner, {"host": self._host}, dialled)
        self._parts.reactor.callFromThread(answer.guard(dial))
        return answer.wait()


def _result(reply: bytes) -> Any:
    try:
        status, value = codec.decode(reply)
    except ValueError:
        raise Unavailable(_OTHER_VERSION) from None
    if status is not None:
        raise _ERRORS.get(status, OperationError)(value)
    return value


def answer_call(reactor: Any, lobby: Lobby, operations: Operations, channel: Channel) -> None:
    def reply(data: bytes) -> None:
        if channel.is_open:
            channel.write([data, b"\n"])
            channel.close()

    def carry_out(request: bytes) -> None:
        in_thread(reactor, partial(_carry_out, operations, request)).addCallback(reply)

    channel.attach(_Message(channel, carry_out, lambda: None), lobby)


def _carry_out(operations: Operations, request: bytes) -> bytes:
    try:
        method, arguments, keywords = codec.decode(request)
        if method not in METHODS:
            raise ValueError(method)
        inspect.signature(getattr(operations, method)).bind(*arguments, **keywords)
    except (ValueError, TypeError):
        return codec.encode([Unavailable.status, _OTHER_VERSION])
    try:
        return codec.encode([None, getattr(operations, method)(*arguments, **keywords)])
    except OperationError as error:
        return codec.encode([error.status, str(error)])
    except Exception:
        log.exception("%s failed for another node", method)
        cause = "the node that serves this host failed; its log has the details"
        return codec.encode([OperationError.status, cause])


class _Message:
    """Receives one line of any length."""

    def __init__(
        self, channel: Channel, arrived: Callable[[bytes], None], lost: Callable[[], None]
    ) -> None:
        self._channel = channel
        self._arrived, self._lost = arrived, lost
        self._pieces: list[bytes] = []

    def receive(self, data: bytes) -> None:
        self._pieces.append(data)
        if data.endswith(b"\n"):
            pieces, self._pieces = self._pieces, []
            self._arrived(b"".join(pieces))

    def input_ended(self) -> None:
        self._lost()
        self._channel.close()

    connection_lost = input_ended

    def fail(self, reason: str, *, crashed: bool = False) -> None:
        self.input_ended()

    def socket_backed_up(self) -> None:
        """All that is to be written is in memory already."""

    def socket_drained(self) -> None:
        """Nothing waits for that."""
