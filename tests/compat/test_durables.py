import pytest

from tests.compat.support import DEAD_LETTERS, DEEP, LAST, numbers

AUDIT = {"activemq.subscriptionName": "audit"}


@pytest.fixture
def owner(join, name):
    """Connects with this test's client-id."""
    return lambda **more: join({"client-id": name}, **more)


def register(peer, topic, headers=AUDIT, /, **more):
    peer.unsubscribe(peer.subscribe(topic, headers, **more))


def collect(peer, topic, headers=AUDIT, /, **more):
    subscription = peer.subscribe(topic, headers, **more)
    found = peer.rest(topic, color="blue")
    peer.unsubscribe(subscription)
    return found


@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_messages_wait_for_the_next_connection(owner, client, topic, version):
    first = owner(version=version)
    client.fill(topic, ["too early"])
    register(first, topic)
    client.fill(topic, "ab")
    first.disconnect()
    assert collect(owner(version=version), topic) == ["a", "b"]


def test_subscriptions_are_keyed_by_client_id_and_name(join, owner, client, topic, name):
    mine, theirs = owner(), join({"client-id": f"{name}-other"})
    other_name = {"activemq.subscriptionName": "billing"}
    register(mine, topic)
    client.fill(topic, "a")
    register(mine, topic, other_name)
    client.fill(topic, "b")
    register(theirs, topic)
    client.fill(topic, ["c", LAST])
    for peer, headers, kept in (mine, AUDIT, "abc"), (mine, other_name, "bc"), (theirs, AUDIT, "c"):
        peer.subscribe(topic, headers)
        assert peer.until_last() == list(kept)


def test_artemis_spelling_of_the_name(owner, client, topic, differs):
    peer, headers = owner(), {"durable-subscription-name": "audit"}
    register(peer, topic, headers)
    client.fill(topic, ["kept"])
    assert collect(peer, topic, headers) == differs(ours=["kept"], activemq=[])


def test_subscription_without_a_client_id(join, client, topic, name, differs):
    headers = {"activemq.subscriptionName": name}
    register(join(), topic, headers)
    client.fill(topic, ["kept"])
    assert collect(join(), topic, headers) == differs(ours=["kept"], activemq=[])


def test_selector_filters_a_deep_backlog(owner, client, topic):
    peer = owner()
    register(peer, topic, selector="color = 'blue'")
    client.fill(topic, numbers(DEEP), color="red")
    client.fill(topic, numbers(DEEP), color="blue")
    assert collect(peer, topic, selector="color = 'blue'") == numbers(DEEP)


def test_new_selector_empties_it(owner, client, topic):
    peer = owner()
    register(peer, topic)
    client.fill(topic, ["lost"], color="blue")
    assert collect(peer, topic, selector="color = 'blue'") == []


def test_only_committed_sends_and_acks_count(owner, client, topic):
    peer = owner()
    subscription = peer.subscribe(topic, AUDIT)
    for texts, end in (["aborted"], client.abort), ("ab", client.commit):
        client.begin()
        client.fill(topic, texts, transaction="t")
        end()
    for message, end in zip(peer.hold(2), [peer.commit, peer.abort], strict=True):
        peer.begin()
        peer.ack(message, transaction="t")
        end()
    peer.unsubscribe(subscription)
    assert collect(peer, topic) == ["b"]


def test_unacknowledged_message_returns(owner, client, topic, differs):
    peer = owner()
    subscription = peer.subscribe(topic, AUDIT)
    client.fill(topic, ["news"])
    peer.receive()
    peer.unsubscribe(subscription)
    peer.subscribe(topic, AUDIT)
    again = peer.receive()
    assert (again.text, again.headers["destination"]) == ("news", topic)
    assert again.headers.get("redelivered") == differs(ours="true", activemq=None)


def test_rejected_message_is_dead_lettered(owner, client, topic, name):
    peer = owner()
    peer.subscribe(topic, AUDIT)
    client.subscribe(DEAD_LETTERS, selector=f"case = '{name}'")
    client.fill(topic, ["news"], case=name)
    peer.nack(peer.receive(), requeue="false")
    assert client.receive().headers["original-destination"] == topic


def test_removal_in_two_steps(owner, client, topic):
    peer = owner()
    subscription = peer.subscribe(topic, AUDIT)
    peer.unsubscribe(subscription)
    client.fill(topic, ["lost"])
    peer.unsubscribe(subscription, AUDIT)
    assert collect(peer, topic) == []


def test_removal_in_one_step(owner, client, topic, differs):
    peer = owner()
    subscription = peer.subscribe(topic, AUDIT)
    outcome = peer.outcome("UNSUBSCRIBE", AUDIT, id=subscription)
    assert outcome == differs(ours="receipt", activemq="error")
    if differs.activemq:
        peer.unsubscribe(subscription)
    client.fill(topic, ["kept"])
    assert collect(peer, topic) == differs(ours=[], activemq=["kept"])


def test_1_0_client_names_it_after_its_client_id(owner, client, topic, name):
    peer = owner(version="1.0")
    headers = {"activemq.subscriptionName": name, "destination": topic}
    register(peer, topic, headers)
    client.fill(topic, ["kept"])
    assert collect(peer, topic, headers) == ["kept"]
    client.fill(topic, ["lost"])
    peer.request("UNSUBSCRIBE", headers)
    assert collect(peer, topic, headers) == []


def test_subscription_in_use_is_refused(owner, topic, differs):
    peer = owner()
    peer.subscribe(topic, AUDIT)
    outcome = peer.outcome("SUBSCRIBE", AUDIT, destination=topic, id="second")
    assert outcome == differs(ours="error and close", activemq="error")


def test_wildcard_subscription_collects_from_new_topics(owner, client, topic):
    peer = owner()
    register(peer, f"{topic}.>")
    client.fill(f"{topic}.a.b", ["kept"])
    peer.subscribe(f"{topic}.>", AUDIT)
    assert peer.receive().headers["destination"] == f"{topic}.a.b"


def test_restart_keeps_subscription_selector_backlog_and_removal(broker, join, owner, topic):
    peer, removed = owner(), {"activemq.subscriptionName": "removed"}
    register(peer, topic, selector="color = 'blue'")
    register(peer, topic, removed)
    peer.fill(topic, numbers(DEEP), color="blue")
    peer.fill(topic, ["transient"], color="blue", persistent="false")
    peer.unsubscribe("gone", removed)
    broker.restart()
    join().fill(topic, ["unwanted"], color="red")
    join().fill(topic, ["after"], color="blue")
    peer = owner()
    assert collect(peer, topic, selector="color = 'blue'") == [*numbers(DEEP), "after"]
    assert collect(peer, topic, removed) == []


def test_1_0_client_removes_one_with_another_name(owner, topic, differs):
    peer = owner(version="1.0")
    register(peer, topic)
    outcome = peer.outcome("UNSUBSCRIBE", AUDIT, destination=topic)
    assert outcome == differs(ours="receipt", activemq="error")
