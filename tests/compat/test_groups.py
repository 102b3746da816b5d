import pytest

from tests.compat.support import DEEP, LAST, PAGE, numbers


@pytest.fixture
def owner(join, client, queue):
    """A consumer with a window of one that holds group g, and has room."""
    peer = join()
    peer.subscribe(queue, prefetch=1)
    client.fill(queue, ["first"], JMSXGroupID="g")
    assert peer.take(1) == ["first"]
    return peer


@pytest.fixture
def rival(owner, join, queue):
    """Its priority gets it every message that no group keeps from it."""
    peer = join()
    peer.subscribe(queue, {"activemq.priority": 5})
    return peer


def test_group_stays_with_its_consumer(client, owner, rival, queue):
    client.fill(queue, numbers(DEEP), JMSXGroupID="g")
    client.fill(queue, ["other group"], JMSXGroupID="h")
    assert owner.take(DEEP) == numbers(DEEP)
    assert rival.rest(queue) == ["other group"]


def test_group_moves_when_its_consumer_leaves(client, owner, rival, queue):
    client.fill(queue, numbers(DEEP), JMSXGroupID="g")
    assert owner.receive().text == "0"
    owner.close()
    assert rival.take(DEEP) == numbers(DEEP)


def test_negative_sequence_closes_the_group(client, owner, rival, queue):
    client.fill(queue, ["closing"], JMSXGroupID="g", JMSXGroupSeq=-1)
    assert owner.take(1) == ["closing"]
    client.fill(queue, ["anew"], JMSXGroupID="g")
    assert rival.take(1) == ["anew"]


def test_group_holds_across_transactions(client, owner, rival, queue):
    client.begin()
    client.fill(queue, "ab", JMSXGroupID="g", transaction="t")
    client.commit()
    owner.begin()
    owner.ack(owner.receive(), transaction="t")
    assert owner.receive().text == "b"
    owner.commit()
    assert rival.rest(queue) == []


def test_group_binds_to_a_consumer_that_selects_it(join, client, queue):
    red, blue = join(), join()
    red.subscribe(queue, {"activemq.priority": 5}, selector="color = 'red'")
    blue.subscribe(queue)
    client.fill(queue, ["blue"], JMSXGroupID="g", color="blue")
    assert blue.take(1) == ["blue"]
    client.fill(queue, ["red"], JMSXGroupID="g", color="red")
    assert blue.take(1) == ["red"]


def test_group_headers(client, queue, differs):
    sent = {"JMSXGroupID": "g", "JMSXGroupSeq": "1"}
    client.subscribe(queue)
    client.fill(queue, ["job"], sent)
    seen = {name: value for name, value in client.receive().headers.items() if name in sent}
    assert seen == differs(ours=sent, activemq={})


def test_other_messages_behind_a_busy_group(client, owner, rival, queue, differs):
    client.fill(queue, numbers(5 * PAGE), JMSXGroupID="g")
    client.fill(queue, ["free"])
    if differs.activemq:
        assert rival.gets_nothing()
    else:
        assert rival.take(1) == ["free"]


def test_stored_group_goes_to_one_consumer_after_a_restart(broker, join, queue):
    join().fill(queue, [*numbers(DEEP), LAST], JMSXGroupID="g")
    broker.restart()
    first, second = join(), join()
    first.subscribe(queue, prefetch=1)
    assert first.take(1) == ["0"]
    second.subscribe(queue)
    assert first.until_last() == numbers(DEEP)[1:]
