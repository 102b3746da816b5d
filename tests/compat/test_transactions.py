from tests.compat.support import DEEP, numbers


def test_sends_appear_at_commit(join, client, queue):
    producer = join()
    producer.begin()
    producer.fill(queue, numbers(DEEP), transaction="t")
    assert client.drain(queue) == []
    producer.commit()
    assert client.drain(queue) == numbers(DEEP)


def test_abort_and_disconnect_discard_sends(join, client, queue):
    producer = join()
    producer.begin()
    producer.fill(queue, ["aborted"], transaction="t")
    producer.abort()
    producer.begin()
    producer.fill(queue, ["abandoned"], transaction="t")
    producer.disconnect()
    assert client.drain(queue) == []


def test_topic_subscribers_see_only_committed_sends(client, topic):
    client.subscribe(topic)
    client.begin()
    client.fill(topic, ["committed"], transaction="t")
    assert client.rest(topic) == []
    client.commit()
    assert client.rest(topic) == ["committed"]


def test_ack_and_send_commit_together(client, queue):
    client.fill(queue, ["job"])
    subscription = client.subscribe(queue)
    client.begin()
    client.ack(client.receive(), transaction="t")
    client.fill(f"{queue}.done", ["result"], transaction="t")
    client.commit()
    client.unsubscribe(subscription)
    assert (client.drain(queue), client.drain(f"{queue}.done")) == ([], ["result"])


def test_transacted_ack_frees_its_prefetch_slot_at_once(client, queue):
    client.fill(queue, "ab")
    client.subscribe(queue, prefetch=1)
    client.begin()
    client.ack(client.receive(), transaction="t")
    assert client.receive().text == "b"


def test_aborted_ack_resends_nothing_and_leaves_the_message_unacknowledged(client, queue):
    client.fill(queue, "ab")
    subscription = client.subscribe(queue)
    first, second = client.hold(2)
    client.begin()
    client.ack(first, transaction="t")
    client.ack(second, transaction="t")
    client.abort()
    assert client.rest(queue) == []
    client.unsubscribe(subscription)
    assert client.drain(queue) == ["a", "b"]


def test_nack_in_a_transaction(client, queue, differs):
    client.fill(queue, ["job"])
    client.subscribe(queue)
    message = client.receive()
    client.begin()
    outcome = client.outcome("NACK", client.naming(message), transaction="t")
    assert outcome == differs(ours="receipt", activemq="error")


def test_open_transaction_is_undone_by_a_restart(broker, join, queue):
    client = join()
    client.fill(queue, ["job"])
    client.subscribe(queue)
    client.begin()
    client.ack(client.receive(), transaction="t")
    client.fill(queue, ["uncommitted"], transaction="t")
    broker.restart()
    assert join().drain(queue) == ["job"]
