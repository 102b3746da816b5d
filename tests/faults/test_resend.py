"""`kill -9` under a client with `resend`. RESEND_KILLS, RESEND_SENDS and RESEND_SEED size it.

A long run needs `--timeout 0`, and `-s` shows its counts.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from stompbroker.client import Connection
from tests.faults.group import active_and_standby
from tests.faults.resending import QUEUE, SENDERS, Auditor, Producer
from tests.support import PATIENCE, wait_until

KILLS = int(os.environ.get("RESEND_KILLS", "3"))
SENDS = int(os.environ.get("RESEND_SENDS", "3000"))
SEED = os.environ.get("RESEND_SEED", "0")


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
                producer.allow(SENDS / (KILLS + 1))
                share = (number + random.uniform(0.1, 0.8)) / (KILLS + 1)
                wait_until(lambda share=share: has_sent(share))
                interrupted += producer.has_unconfirmed
                kill()
        finally:
            producer.allow(SENDS / (KILLS + 1), last=True)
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
