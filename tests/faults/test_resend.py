"""`kill -9` under a client with `resend`. RESEND_KILLS, RESEND_SENDS and RESEND_SEED size it.

A long run needs `--timeout 0`, and `-s` shows its counts.
"""

import os
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

import pytest

from stompbroker.client import Connection, ConnectionLost
from tests.faults.group import active_and_standby
from tests.support import PATIENCE, wait_until

KILLS = int(os.environ.get("RESEND_KILLS", "3"))
SENDS = int(os.environ.get("RESEND_SENDS", "3000"))
SEED = os.environ.get("RESEND_SEED", "0")
QUEUE = "/queue/resent"
# Three threads share the connection. Each has a share of the sends, and a most unconfirmed.
SENDERS = {"deep": (0.7, 200), "shallow": (0.28, 20), "waiting": (0.02, 0)}


@pytest.fixture
def restarting(sqlite_store, start_broker):
    broker = start_broker(sqlite_store.settings)

    def kill():
        broker.kill()
        broker.start()

    return [broker], [broker.address], kill


@pytest.fixture
def failing_over(postgres_store, tmp_path):
    with active_and_standby(tmp_path, postgres_store) as pair:
        members = list(pair)

        def kill():
            active, standby = members
            active.kill()
            standby.wait_until_ready()
            earlier = active.log().count("standing by")
            active.start(wait=False)
            wait_until(lambda: active.log().count("standing by") > earlier, 2 * PATIENCE)
            members.reverse()

        yield pair, [f"127.0.0.1:{member.stomp_port}" for member in pair], kill


class Producer:
    """It sends up to `allowed` of the whole, so that the kills are spread over the run."""

    def __init__(self, connection):
        self.connection = connection
        self.totals = {name: round(SENDS * share) for name, (share, _) in SENDERS.items()}
        self.sent = dict.fromkeys(SENDERS, 0)
        self.allowed = 0.0
        self.recognised = []  # the repeats of sends that had been stored

    def run(self, name):
        unconfirmed = deque()
        for number in range(self.totals[name]):
            while number >= self.allowed * self.totals[name]:
                time.sleep(0.001)
            most = SENDERS[name][1]
            unconfirmed.append(self.connection.send(QUEUE, f"{name} {number}", wait=not most))
            self.sent[name] += 1
            if len(unconfirmed) > most:
                self.confirm(unconfirmed.popleft())
        for receipt in unconfirmed:
            self.confirm(receipt)

    def confirm(self, receipt):
        receipt.wait()
        if receipt._headers.get("duplicate"):
            self.recognised.append(receipt)


class Auditor:
    """It checks each delivery as it comes, and acknowledges it."""

    def __init__(self, connection):
        self.consumer = connection.subscribe(QUEUE, prefetch=100)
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


@pytest.mark.parametrize("kind", ["restarting", "failing_over"])
def test_each_send_is_stored_once_and_in_order(request, kind):
    brokers, addresses, kill = request.getfixturevalue(kind)
    random = Random(SEED)
    with (
        ThreadPoolExecutor(len(SENDERS) + 1) as pool,
        Connection(addresses) as consuming,
        Connection(addresses, resend=True) as producing,
    ):
        producer, auditor = Producer(producing), Auditor(consuming)
        auditing = pool.submit(auditor.run)
        sending = [pool.submit(producer.run, name) for name in SENDERS]

        def has_sent(share):
            for thread in (auditing, *sending):
                if thread.done():
                    thread.result()
            return sum(producer.sent.values()) >= share * SENDS

        interrupted = 0
        try:
            for number in range(KILLS):
                producer.allowed = (number + 1) / (KILLS + 1)
                share = (number + random.uniform(0.1, 0.8)) / (KILLS + 1)
                wait_until(lambda share=share: has_sent(share))
                interrupted += bool(producing._session.receipts.pending)
                kill()
        finally:
            producer.allowed = 1
        for thread in sending:
            thread.result()
        producing.send(QUEUE, "the end")
        auditing.result()
        auditor.consumer.close()
        assert consuming.subscribe(QUEUE, prefetch=0).receive(0) is None

    assert auditor.next == producer.totals
    assert not any("Traceback" in broker.log() for broker in brokers)
    print(
        f"{len(auditor.ids)} stored; {interrupted} of {KILLS} kills met unconfirmed sends; "
        f"{len(producer.recognised)} repeats were recognised; {auditor.redeliveries} redeliveries; "
        f"{len(auditor.acknowledged)} ACKs confirmed"
    )
