"""No room: producers are told so, no receipt lies, consumers drain, and the broker recovers."""

import resource
import subprocess
from pathlib import Path

import pytest

from tests.faults.support import KB, MB, assert_flows, drain, numbered, numbers, send_many
from tests.support import need_program, wait_until
from tests.support.peer import Peer

SIZE = 20 * KB


def fill(peer, queue):
    """Send until refused. Returns how many were confirmed, and the reason."""
    confirmed = 0
    while confirmed < 2000:
        batch = range(confirmed, confirmed + 10)
        for number in batch:
            peer.write("SEND", {}, numbered(number, SIZE), destination=queue, receipt=number)
        for number in batch:
            answer = peer.read()
            assert answer.headers["receipt-id"] == str(number)
            if answer.command == "ERROR":
                assert confirmed
                return confirmed, answer.headers["message"]
            confirmed += 1
    pytest.fail("no send was refused")


def assert_recovers(broker, queue):
    def confirmed():
        with Peer.dial(broker.port) as peer:
            peer.connect().write("SEND", {}, numbered(0, SIZE), destination=queue, receipt="r")
            return peer.read().command == "RECEIPT"

    wait_until(confirmed)
    with Peer.dial(broker.port) as peer:
        assert numbers(drain(peer.connect(), queue)) == [0]
    assert "Traceback" not in broker.log()


def limit_files(broker, size):
    resource.prlimit(broker.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_max_size_refuses_sends_until_consumers_make_room(store, start_broker, connect, queue):
    broker = start_broker(store.settings + "max_size = 4MB")

    confirmed, reason = fill(connect(broker), queue)

    assert "max_size" in reason
    assert 2 * MB < confirmed * SIZE <= 4 * MB
    assert_flows(connect(broker), f"{queue}.other", persistent="false")
    broker.kill()
    assert numbers(drain(connect(broker.start()), queue)) == list(range(confirmed))
    assert_recovers(broker, queue)


def test_a_transaction_that_does_not_fit_changes_nothing(store, start_broker, connect, queue):
    broker = start_broker(store.settings + "max_size = 4MB")
    peer = connect(broker)
    peer.send(queue, "input")
    peer.subscribe(queue)
    peer.write("BEGIN", transaction="t")
    peer.ack(peer.receive(), transaction="t")
    send_many(peer, f"{queue}.out", 5, MB, transaction="t")

    peer.write("COMMIT", transaction="t", receipt="never")

    assert "max_size" in peer.error()
    assert drain(connect(broker), f"{queue}.out") == []
    # After a full store, the oldest message that the connection held sits out a second.
    returned = wait_until(lambda: drain(connect(broker), queue))
    assert [message.text for message in returned] == ["input"]


@pytest.mark.parametrize("when", ["from the start", "while serving"])
def test_files_that_cannot_grow_refuse_sends_and_still_drain(start_broker, connect, queue, when):
    if when == "from the start":
        broker = start_broker(wrapper=[need_program("prlimit"), f"--fsize={4 * MB}:"])
    else:
        broker = start_broker()
        limit_files(broker, 4 * MB)

    confirmed, reason = fill(connect(broker), queue)

    assert "full" in reason or "not stored" in reason
    assert numbers(drain(connect(broker), queue)) == list(range(confirmed))
    assert_recovers(broker, queue)


def test_a_commit_that_fails_unforeseen_is_undone_whole(start_broker, connect, queue):
    broker = start_broker()
    worker, witness = connect(broker), connect(broker)
    send_many(worker, queue, 1, 100)
    witness.subscribe(f"{queue}.out")
    worker.subscribe(queue)
    worker.write("BEGIN", transaction="t")
    worker.ack(worker.receive(), transaction="t")
    send_many(worker, f"{queue}.out", 4, MB, transaction="t")
    limit_files(broker, MB)

    worker.write("COMMIT", transaction="t", receipt="never")

    assert "store" in worker.error()
    limit_files(broker, resource.RLIM_INFINITY)
    assert_recovers(broker, f"{queue}.probe")
    witness.write("DISCONNECT", receipt="nothing came before")
    witness.expect("RECEIPT")
    broker.kill()
    peer = connect(broker.start())
    assert drain(peer, f"{queue}.out") == []
    assert numbers(drain(peer, queue)) == [0]


@pytest.fixture
def on_small_disk(start_broker):
    """A broker whose store is on a tmpfs that only it can see, and the way to that folder."""
    private = [need_program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no private mounts")
    script = 'mkdir disk && mount -t tmpfs -o size=24m tmpfs disk && exec "$@"'
    wrapper = [*private, "sh", "-c", script, "sh"]
    broker = start_broker("[store]\nurl = sqlite:///disk/store.db", wrapper=wrapper)
    return broker, Path(f"/proc/{broker.pid}/cwd/disk")


def test_a_disk_filled_by_the_backlog_still_drains(on_small_disk, connect, queue):
    broker, _ = on_small_disk

    confirmed, reason = fill(connect(broker), queue)

    assert "disk" in reason
    assert numbers(drain(connect(broker), queue)) == list(range(confirmed))
    assert_recovers(broker, queue)


def test_a_disk_filled_by_another_program_still_drains(on_small_disk, connect, queue):
    broker, disk = on_small_disk
    send_many(connect(broker), queue, 100, SIZE)
    with pytest.raises(OSError, match="No space"):
        (disk / "ballast").write_bytes(bytes(24 * MB))

    producer = connect(broker)
    producer.write("SEND", {}, numbered(100, 8 * MB), destination=queue, receipt="never")

    assert "disk" in producer.error()
    assert numbers(drain(connect(broker), queue)) == list(range(100))
    (disk / "ballast").unlink()
    assert_recovers(broker, queue)


def test_the_log_stays_small_and_the_file_shrinks_after_a_backlog(
    sqlite_store, start_broker, connect, queue
):
    peer = connect(start_broker(sqlite_store.settings))
    file, log = sqlite_store.path, Path(f"{sqlite_store.path}-wal")
    largest_log = 0
    for _ in range(100):
        send_many(peer, queue, 50, SIZE)
        largest_log = max(largest_log, log.stat().st_size)
    assert file.stat().st_size > 60 * MB

    assert len(drain(peer, queue)) == 5000

    assert largest_log < 48 * MB
    wait_until(lambda: file.stat().st_size + log.stat().st_size < 32 * MB)


@pytest.mark.parametrize("reserve", ["kept", "gone"])
def test_nacks_on_a_store_that_cannot_grow_hold_up_no_ack(
    sqlite_store, start_broker, connect, queue, reserve
):
    broker = start_broker(sqlite_store.settings + "[queue:>]\nretry_delays = 10ms")
    if reserve == "kept":
        limit_files(broker, 16 * MB)
        confirmed, _ = fill(connect(broker), queue)
    else:
        send_many(connect(broker), queue, confirmed := 700, SIZE)
        broker.stop()
        # The store leaves a thirty-second of the limit unused.
        limit_files(broker.start(), (sqlite_store.path.stat().st_size + 64 * KB) * 32 // 31)
    consumer = connect(broker)
    subscription = consumer.subscribe(queue, prefetch=0)

    for message in consumer.pull(subscription, confirmed):
        consumer.write("NACK", consumer.naming(message))

    taken = []
    while len(taken) < confirmed:
        for message in consumer.pull(subscription, 100, timeout=1000):
            consumer.ack(message)
            taken.append(message)
    assert numbers(taken) == list(range(confirmed))
