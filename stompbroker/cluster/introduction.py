"""How a channel begins: each node proves that it has read the secret, and the caller says why.

They take turns, with one line of JSON each:

    caller    nonce
    answerer  nonce, proof
    caller    proof, request
    answerer  whether it takes the request

A proof covers both nonces, the answerer's name and the TLS session, so it is of use nowhere else.
"""

import hmac
import json
import secrets
from collections.abc import Callable, Generator
from typing import Any

from stompbroker.cluster.channel import Channel
from stompbroker.core.ports.clock import Clock, Timer

PROTOCOL = 1
LONGEST_LINE = 16 * 1024
PATIENCE = 5.0

Line = dict[str, Any]
# It is sent each line that arrives, and returns how the introduction ended.
Dialogue = Generator[None, Line, Any]


class Stranger(Exception):
    """The other end is not a node of this cluster."""


def say(channel: Channel, **line: object) -> None:
    channel.write([json.dumps(line).encode() + b"\n"])


def calling(channel: Channel, secret: bytes, answerer: str, request: Line) -> Dialogue:
    """Returns whether the request is taken."""
    say(channel, stompbroker=PROTOCOL, nonce=(ours := secrets.token_hex(16)))
    reply = yield
    facts = [answerer, ours, reply["nonce"], channel.binding.hex()]
    _check(reply["proof"], _proof(secret, "answerer", facts))
    say(channel, proof=_proof(secret, "caller", facts), request=request)
    return bool((yield)["taken"])


def answering(channel: Channel, secret: bytes, name: str) -> Dialogue:
    """Returns the request, which has yet to be taken or not."""
    hello = yield
    if hello["stompbroker"] != PROTOCOL:
        raise Stranger("it speaks another version of the nodes' protocol")
    ours = secrets.token_hex(16)
    facts = [name, hello["nonce"], ours, channel.binding.hex()]
    say(channel, nonce=ours, proof=_proof(secret, "answerer", facts))
    reply = yield
    _check(reply["proof"], _proof(secret, "caller", facts))
    return reply["request"]


def _proof(secret: bytes, role: str, facts: list[str]) -> str:
    return hmac.digest(secret, json.dumps([role, *facts]).encode(), "sha256").hex()


def _check(given: str, right: str) -> None:
    if not hmac.compare_digest(given, right):
        raise Stranger("it does not have this cluster's secret")


class Introduction:
    """A channel's first receiver. Exactly one of `done` and `failed` is called."""

    def __init__(
        self,
        channel: Channel,
        dialogue: Dialogue,
        clock: Clock,
        done: Callable[[Any], None],
        failed: Callable[[str], None],
    ) -> None:
        self._channel = channel
        self._dialogue = dialogue
        self._done, self._failed = done, failed
        self._line = b""
        self._begun = False
        self._timer: Timer | None = clock.call_later(PATIENCE, self._timed_out)
        self._over = False

    def receive(self, data: bytes) -> None:
        if self._over or not self._channel.is_open:
            return
        if not self._begun:
            self._begun = True
            next(self._dialogue)
        self._line += data
        if len(self._line) > LONGEST_LINE:
            self.fail("it does not speak the nodes' protocol")
        elif b"\n" in data:
            line, self._line = self._line, b""
            self._take(line)

    def _take(self, line: bytes) -> None:
        try:
            self._dialogue.send(json.loads(line))
        except StopIteration as end:
            self._end()
            self._done(end.value)
        except Stranger as error:
            self.fail(str(error))
        except (ValueError, LookupError, TypeError, RecursionError):
            self.fail("it does not speak the nodes' protocol")

    def fail(self, reason: str, *, crashed: bool = False) -> None:
        if not self._over:
            self._end()
            self._channel.abort()
            self._failed(reason)

    def _timed_out(self) -> None:
        self._timer = None
        self.fail(f"it has not introduced itself within {PATIENCE:g} s")

    def _end(self) -> None:
        self._over = True
        if self._timer is not None:
            self._timer.cancel()

    def input_ended(self) -> None:
        self.fail("it has closed the connection")

    connection_lost = input_ended

    def socket_backed_up(self) -> None:
        """A few lines cannot do that."""

    def socket_drained(self) -> None:
        """Nothing waits for that."""
