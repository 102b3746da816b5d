"""Looking at a queue's messages, a slice at a time, without touching their delivery."""

from __future__ import annotations

import heapq
import zlib
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Generic, TypeVar, get_args

from stompbroker.config import Limits
from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import SMALL_BODY, Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import quoted
from stompbroker.core.headers import schedule
from stompbroker.core.ports import keys, trailer
from stompbroker.operations import names
from stompbroker.operations.errors import Invalid, NotFound
from stompbroker.operations.inspect.reading import SLICE, Reader, released
from stompbroker.operations.snapshots import FailureInfo, MessageDetail, MessageInfo, State
from stompbroker.operations.thread_call import Answer, Work
from stompbroker.selector import Selector, SelectorError, Term, parse

Value = TypeVar("Value")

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


def recurs(headers: Mapping[str, str]) -> bool:
    """Whether these are the headers of a schedule that fires more than once."""
    return schedule.CRON in headers or headers.get(schedule.REPEAT, "0") != "0"


def identity(headers: Mapping[str, str]) -> str:
    """What a message keeps when its key changes: its id, and what sets it apart from its twins.

    Dead letters from several subscriptions share an id, as do a schedule and its first firing.
    """
    marks = headers.get("original-destination"), headers.get("original-subscription")
    if not any(marks) and not recurs(headers):
        return headers["message-id"]
    return f"{headers['message-id']}~{zlib.crc32(ascii((marks, recurs(headers))).encode()):x}"


def state_of(message: Message) -> State:
    if message.holder is not None:
        return "in-flight"
    return "delayed" if message.due else "ready"


def describe(message: Message) -> MessageInfo:
    small = message.body is not None and message.size <= PREVIEWED_UP_TO
    expires = int(message.headers.get("expires", 0))
    due = message.queue.context.timeline.wall_time(message.due) / 1000 or None
    return MessageInfo(
        id=message.id,
        key=names.key_text(message.key),
        state=state_of(message),
        headers=MappingProxyType(dict(message.headers)),
        size=message.size,
        preview=message.body[:PREVIEW] if small and message.body is not None else None,
        persistent=bool(message.durability),
        enqueued_at=message.enqueued / 1000,
        due=due,
        due_at=due,
        expires_at=expires / 1000 or None,
        nacks=message.nacks,
        holder=names.consumer_id(message.holder) if message.holder else None,
        failures=tuple(
            FailureInfo(at / 1000, consumer, reason)
            for at, consumer, reason in trailer.failures_in(message.trailer)
        ),
    )


class Search:
    """Finds one page of messages. The caller runs each step, and so decides when to give up."""

    def __init__(
        self,
        queue: str,
        selector: Selector | None,
        state: str | None,
        after: str | None,
        limit: int,
    ) -> None:
        if state not in (None, *get_args(State)):
            raise Invalid(
                f"state must be one of {', '.join(get_args(State))}, not {quoted(state or '')}"
            )
        self._queue = queue
        self._selector = selector
        self._state = state
        self._position = keys.START if after is None else names.parse_key(after, "after")
        self._position = max(self._position, keys.END if state == "delayed" else keys.START)
        self._end = keys.LAST if state in (None, "delayed") else keys.END
        self._wanted = limit
        self._more = False  # Whether another match follows the page.
        self._found: list[MessageInfo] = []
        self._reader: tuple[Queue, Reader] | None = None

    @property
    def finished(self) -> bool:
        return self._more or self._position >= self._end

    @property
    def full(self) -> bool:
        return not self._wanted

    @property
    def next(self) -> str | None:
        return names.key_text(self._position) if self._position < self._end else None

    def step(self, broker: Broker) -> Work[tuple[MessageInfo, ...]]:
        queue = names.find_queue(broker, self._queue)
        if self._reader is None or self._reader[0] is not queue:
            terms = self._selector.terms if self._selector else ()
            self._reader = queue, Reader(queue, self._visit, PREVIEWED_UP_TO, terms, self._position)
        reader, self._found = self._reader[1], []
        if self._state == "in-flight":
            yield from self._read_in_flight(queue, reader)
        elif self._position < self._end:
            sparse = self._selector is not None or (self._state == "ready" and queue.in_flight)
            yield from reader.read(self._end, SLICE if sparse else self._wanted + 1)
        self._position = reader.position
        return tuple(self._found)

    def _read_in_flight(self, queue: Queue, reader: Reader) -> Steps:
        """They are all in memory, so the ready ones between them need not be read."""
        resident = list(queue.backlog.resident.values()) if queue.in_flight else []
        first: list[int] = []
        for start in range(0, len(resident), SLICE):
            some = resident[start : start + SLICE]
            first += (each.key for each in some if each.holder and each.key > self._position)
            first = heapq.nsmallest(SLICE, first)
            yield None
        if first:
            yield from reader.fetch(first)
        if len(first) < SLICE and not self._more and reader.position >= max(first, default=0):
            reader.position = self._end

    def _visit(self, message: Message) -> bool:
        if self._state not in (None, state_of(message)):
            return True
        if self._selector is not None and not message.matches(self._selector):
            return True
        self._more = not self._wanted
        if self._wanted:
            self._wanted -= 1
            self._found.append(describe(message))
        return not self._more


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
        self._found = False

    def start(self, broker: Broker, answer: Answer[Value]) -> None:
        broker.agenda.spawn(self._seek(names.find_queue(broker, self._name), answer))

    def _seek(self, queue: Queue, answer: Answer[Value]) -> Steps:
        def visit(message: Message) -> bool:
            if message.id == self._id:
                self._found = True
                answer.guard(self._then)(message, answer)
            return not self._found

        if self._key:
            yield from Reader(queue, visit, SMALL_BODY).fetch([self._key])
        if not self._found:
            yield from released(queue)
        # A schedule that has fired comes before the message that it made, which has its id.
        ready, delayed = (keys.START, keys.END), (keys.END, keys.LAST)
        for after, upto in (delayed, ready) if (self._key or 0) > keys.END else (ready, delayed):
            reader = Reader(queue, visit, SMALL_BODY, id_terms(frozenset({self._id})), after)
            while reader.position < upto and not self._found:
                yield from reader.read(upto)
        if not self._found:
            answer.fail(_gone(self._id, self._name))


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
