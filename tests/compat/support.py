"""Ways to observe a broker that need nothing ActiveMQ lacks.

Absence is shown by order: a last message is sent, and what did not come before it is not coming.
"""

import os
import time
import uuid
from typing import NamedTuple

from tests.support.peer import Peer

UNDER_TEST = os.environ.get("COMPAT_BROKER", "stompbroker")
assert UNDER_TEST in ("stompbroker", "activemq", "rabbitmq", "rabbitmq4"), UNDER_TEST

PAGE = 200  # both brokers' default
DEEP = 2 * PAGE + 50
LAST = "the last"
DEAD_LETTERS = "/queue/ActiveMQ.DLQ"
EVERY_MINUTE = "/queue/every.minute"
PERSISTENT = {"persistent": "true"}


class Differences(NamedTuple):
    activemq: bool

    def __call__(self, *, ours, activemq):
        return activemq if self.activemq else ours


class Client(Peer):
    def fill(self, destination, texts, headers=(), /, **more):
        """Persistent unless told otherwise, since ActiveMQ reorders a mixed backlog."""
        headers = {**PERSISTENT, **dict(headers), **more, "destination": destination}
        *first, last = texts
        for text in first:
            self.write("SEND", headers, text)
        self.request("SEND", headers, last)

    def hold(self, count):
        return [self.receive() for _ in range(count)]

    def take(self, count):
        """The texts of the next messages, each acknowledged."""
        found = [self._taken() for _ in range(count)]
        self._sync()
        return found

    def until_last(self):
        """The texts before `LAST`. All are acknowledged."""
        found = list(iter(self._taken, LAST))
        self._sync()
        return found

    def _taken(self):
        # With a receipt for each ACK, ActiveMQ's socket would hold back each next message.
        message = self.receive()
        self.write("ACK", self.naming(message))
        return message.text

    def _sync(self):
        self.write("BEGIN", transaction="sync")
        self.request("ABORT", transaction="sync")

    def rest(self, destination, headers=(), /, **more):
        """All that is still to come from a destination to which this client subscribes."""
        self.fill(destination, [LAST], headers, **more)
        return self.until_last()

    def drain(self, queue):
        """Take all that waits in a queue."""
        subscription = self.subscribe(queue)
        found = self.rest(queue)
        self.unsubscribe(subscription)
        return found

    def gets_nothing(self, milliseconds=1000):
        """For a hung queue, where a last message would hang too. The broker keeps the time."""
        clock = f"/queue/clock.{uuid.uuid4().hex}"
        self.subscribe(clock)
        self.fill(clock, [LAST], AMQ_SCHEDULED_DELAY=milliseconds)
        return self.until_last() == []

    def unsubscribe(self, subscription, headers=(), /):
        self.request("UNSUBSCRIBE", headers, id=subscription)

    def browse(self, queue, **more):
        subscription = self.subscribe(queue, browser="true", ack="auto", **more)
        found = []
        while (message := self.receive()).headers.get("browser") != "end":
            found.append(message.text)
        self.unsubscribe(subscription)
        return found

    def begin(self):
        self.request("BEGIN", transaction="t")

    def commit(self):
        self.request("COMMIT", transaction="t")

    def abort(self):
        self.request("ABORT", transaction="t")

    def outcome(self, command, headers=(), body=b"", /, **more):
        """What a frame gets: "receipt", "error", "error and close" or a silent "close"."""
        self.write(command, headers, body, receipt="asked", **more)
        answer = self.read()
        if answer is None:
            return "close"
        if answer.command == "RECEIPT":
            return "receipt"
        assert answer.command == "ERROR", answer
        return "error" if self._still_served() else "error and close"

    def _still_served(self):
        try:
            self.write("BEGIN", transaction="probe", receipt="probe")
        except ConnectionError:
            return False
        while (frame := self.read()) is not None:
            if frame.command == "RECEIPT" and frame.headers["receipt-id"] == "probe":
                return True
        return False


def texts(messages):
    return [message.text for message in messages]


def numbers(count):
    return [str(number) for number in range(count)]


def now():
    return int(time.time() * 1000)
