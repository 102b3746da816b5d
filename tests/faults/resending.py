"""A producer with `resend`, and a consumer that checks what comes of its sends."""

from collections import deque
from contextlib import suppress
from itertools import count
from threading import Condition

from stompbroker.client import ConnectionLost
from tests.support import PATIENCE

QUEUE = "/queue/resent"
# Three threads share the connection. Each has a share of the sends, and a most unconfirmed.
SENDERS = {"deep": (0.7, 200), "shallow": (0.28, 20), "waiting": (0.02, 0)}


class Producer:
    """It sends only as many as it is allowed, so that the faults are spread over the run."""

    def __init__(self, connection):
        self.connection = connection
        self.sent = dict.fromkeys(SENDERS, 0)
        self.recognised = []  # the repeats of sends that had been stored
        self._allowed, self._is_last = 0, False
        self._changed = Condition()

    def allow(self, more, *, last=False):
        with self._changed:
            self._allowed += more
            self._is_last |= last
            self._changed.notify_all()

    @property
    def totals(self):
        return {name: round(self._allowed * share) for name, (share, _) in SENDERS.items()}

    @property
    def has_unconfirmed(self):
        return bool(self.connection._session.receipts.pending)

    def run(self, name):
        unconfirmed, most = deque(), SENDERS[name][1]
        for number in count():
            if not self._may_send(name, number):
                break
            unconfirmed.append(self.connection.send(QUEUE, f"{name} {number}", wait=not most))
            self.sent[name] += 1
            if len(unconfirmed) > most:
                self.confirm(unconfirmed.popleft())
        for receipt in unconfirmed:
            self.confirm(receipt)

    def _may_send(self, name, number):
        with self._changed:
            self._changed.wait_for(lambda: number < self.totals[name] or self._is_last)
            return number < self.totals[name]

    def confirm(self, receipt):
        receipt.wait()
        if receipt._headers.get("duplicate"):
            self.recognised.append(receipt)


class Auditor:
    """It checks each delivery as it comes, and acknowledges it."""

    def __init__(self, connection):
        # The broker may not yet know that the last connection is dead. If it served the next one
        # meanwhile, that would not show the order in which the messages are stored.
        exclusive = {"activemq.exclusive": "true"}
        self.consumer = connection.subscribe(QUEUE, prefetch=100, headers=exclusive)
        self.next = dict.fromkeys(SENDERS, 0)
        self.ids = {}
        self.acknowledged = set()  # those whose ACK has had its receipt
        self.redeliveries = 0

    def run(self):
        unconfirmed = []
        while (message := self.consumer.receive(2 * PATIENCE)).text != "the end":
            self.check(message)
            unconfirmed.append(message)
            # One receipt covers the earlier ACKs on its connection, and spares a commit for each.
            if len(unconfirmed) < 25:
                message.ack()
                continue
            with suppress(ConnectionLost):
                message.ack(wait=True)
                link = message._acknowledger
                self.acknowledged.update(m.text for m in unconfirmed if m._acknowledger is link)
            unconfirmed.clear()
        message.ack(wait=True)

    def check(self, message):
        text, message_id = message.text, message.headers["message-id"]
        assert text not in self.acknowledged, "it came after its ACK's receipt"
        if text in self.ids:
            assert self.ids[text] == message_id, f"{text} was stored twice"
            self.redeliveries += 1
        else:
            name, number = text.split()
            assert int(number) == self.next[name], f"{text} is out of order"
            self.next[name] += 1
            self.ids[text] = message_id
