"""Looking at a queue's messages, a slice at a time, without touching their delivery."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import Generic, TypeVar

from stompbroker.config import Limits
from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.errors import quoted
from stompbroker.core.ports import keys
from stompbroker.operations import names
from stompbroker.operations.errors import Invalid, NotFound
from stompbroker.operations.snapshots import MessageDetail, MessageInfo, State
from stompbroker.operations.thread_call import Answer
from stompbroker.selector import Selector, SelectorError, Term, parse

Value = TypeVar("Value")

SLICE = 500
PREVIEWED_UP_TO = 2048
PREVIEW = 200
SHOWN_UP_TO = 16 << 20
SHOWN = 256 << 10


def parse_selector(text: str, limits: Limits) -> Selector | None:
    if not text.strip():
        return None
    try:
        return parse(
            text, max_length=limits.max_selector_length, max_depth=limits.max_selector_depth
        )
    except SelectorError as error:
        raise Invalid(str(error)) from None


def id_terms(ids: frozenset[str]) -> tuple[Term, ...]:
    return (Term("message-id", ids),)


def state_of(message: Message) -> State:
    if message.holder is not None:
        return "in-flight"
    return "delayed" if message.due else "ready"


def describe(message: Message) -> MessageInfo:
    small = message.body is not None and message.size <= PREVIEWED_UP_TO
    expires = int(message.headers.get("expires", 0))
    return MessageInfo(
        id=message.id,
        key=names.key_text(message.key),
        state=state_of(message),
        headers=MappingProxyType(dict(message.headers)),
        size=message.size,
        preview=message.body[:PREVIEW] if small and message.body is not None else None,
        persistent=bool(message.durability),
        enqueued_at=message.enqueued / 1000,
        due_at=message.queue.context.timeline.wall_time(message.due) / 1000 or None,
        expires_at=expires / 1000 or None,
        nacks=message.nacks,
        holder=names.consumer_id(message.holder) if message.holder else None,
    )


class Search:
    """Finds one page of messages. The caller runs each step, and so decides when to give up."""

    def __init__(
        self, queue: str, selector: Selector | None, after: str | None, limit: int
    ) -> None:
        self._queue = queue
        self._selector = selector
        self._position = keys.START if after is None else names.parse_key(after, "after")
        self._wanted = limit
        self._more = False  # Whether another match follows the page.

    @property
    def finished(self) -> bool:
        return self._more or self._position >= keys.LAST

    @property
    def full(self) -> bool:
        return not self._wanted

    @property
    def next(self) -> str | None:
        return names.key_text(self._position) if self._position < keys.LAST else None

    def step(self, broker: Broker, answer: Answer[tuple[MessageInfo, ...]]) -> None:
        selector, take = self._selector, answer.guard(partial(self._take, answer))
        limit = SLICE if selector else self._wanted + 1
        terms = selector.terms if selector else ()
        backlog = names.find_queue(broker, self._queue).backlog
        backlog.read(self._position, keys.LAST, limit, take, terms, PREVIEWED_UP_TO)

    def _take(
        self, answer: Answer[tuple[MessageInfo, ...]], messages: list[Message], reached: int
    ) -> None:
        if (selector := self._selector) is not None:
            messages = [message for message in messages if message.matches(selector)]
        found = messages[: self._wanted]
        self._more = len(messages) > len(found)
        self._position = messages[len(found)].key - 1 if self._more else reached
        self._wanted -= len(found)
        answer.give(tuple(map(describe, found)))


class Lookup(Generic[Value]):
    """Finds one message, by its key if it is still there, and hands it to `then`."""

    def __init__(
        self,
        queue: str,
        message_id: str,
        key: str | None,
        then: Callable[[Message, Answer[Value]], None],
    ) -> None:
        self._name = queue
        self._id = message_id
        self._key = None if key is None else names.parse_key(key, "key")
        self._then = then

    def start(self, broker: Broker, answer: Answer[Value]) -> None:
        queue = names.find_queue(broker, self._name)
        if self._key:
            self._read(queue, answer, self._key - 1, self._key)
        else:
            self._read(queue, answer, keys.START, keys.LAST)

    def _read(self, queue: Queue, answer: Answer[Value], after: int, upto: int) -> None:
        take = answer.guard(partial(self._take, queue, answer, upto))
        terms = id_terms(frozenset({self._id})) if upto == keys.LAST else ()
        queue.backlog.read(after, upto, SLICE, take, terms)

    def _take(
        self, queue: Queue, answer: Answer[Value], upto: int, messages: list[Message], reached: int
    ) -> None:
        if found := next((message for message in messages if message.id == self._id), None):
            self._then(found, answer)
        elif reached < upto:
            self._read(queue, answer, reached, upto)
        elif upto < keys.LAST:
            self._read(queue, answer, keys.START, keys.LAST)
        else:
            raise _gone(self._id, self._name)


def _gone(message_id: str, queue: str) -> NotFound:
    return NotFound(f"there is no message {quoted(message_id)} in queue {quoted(queue)}")


def _with_body(message: Message, answer: Answer[Value], make: Callable[[bytes], Value]) -> None:
    if message.body is not None:
        answer.give(make(message.body))
        return

    def loaded(bodies: dict[int, bytes]) -> None:
        if message.key not in bodies:
            raise _gone(message.id, names.name_of(message.queue))
        answer.give(make(bodies[message.key]))

    message.queue.context.reads.load_bodies(message.queue.id, [message.key], answer.guard(loaded))


def detail(message: Message, answer: Answer[MessageDetail]) -> None:
    info = describe(message)
    if message.size > SHOWN_UP_TO:
        answer.give(MessageDetail(info, b"", cut=True))
    else:
        _with_body(
            message, answer, lambda body: MessageDetail(info, body[:SHOWN], info.size > SHOWN)
        )


def whole_body(message: Message, answer: Answer[bytes]) -> None:
    _with_body(message, answer, bytes)
