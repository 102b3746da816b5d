"""The selector language has its own truth table. These need a broker around it."""

import pytest

from tests.compat.support import DEEP, PAGE, numbers

FAR = 4_000_000_000_000

# A selector, with headers that it matches and headers that it does not.
CASES = [
    ("color IN ('red', 'blue') AND n > 5", {"color": "red", "n": 6}, {"color": "red", "n": 5}),
    ("color LIKE 'r_d%'", {"color": "reddish"}, {"color": "Red"}),
    ("color IS NULL", {}, {"color": "red"}),
    ("color <> 'red'", {"color": "blue"}, {}),
    ("JMSCorrelationID = '42'", {"correlation-id": "42"}, {"correlation-id": "43"}),
    ("JMSType = 'order'", {"type": "order"}, {}),
    ("JMSPriority > 4", {"priority": 5}, {}),
    ("JMSDeliveryMode = 'NON_PERSISTENT'", {"persistent": "false"}, {"persistent": "true"}),
    ("JMSTimestamp < 2000", {"timestamp": 1000}, {}),
    (f"JMSExpiration = {FAR}", {"expires": FAR}, {}),
    ("JMSXGroupID = 'g'", {"JMSXGroupID": "g"}, {"JMSXGroupID": "h"}),
    ("JMSXGroupSeq = 0", {}, {"JMSXGroupSeq": 1}),
    ("JMSReplyTo = 'queue://a'", {"reply-to": "/queue/a"}, {"reply-to": "/topic/a"}),
    ("JMSReplyTo LIKE 'topic://%'", {"reply-to": "/topic/a"}, {"reply-to": "/queue/a"}),
    ("JMSReplyTo IS NOT NULL", {"reply-to": "/queue/a"}, {}),
]


@pytest.mark.parametrize("kind", ["queue", "topic"])
@pytest.mark.parametrize(("selector", "wanted", "unwanted"), CASES, ids=[c[0] for c in CASES])
def test_selector_takes_only_its_matches(client, name, kind, selector, wanted, unwanted):
    destination = f"/{kind}/{name}"
    client.subscribe(destination, selector=f"({selector}) OR last = 'yes'")
    client.fill(destination, ["unwanted"], unwanted)
    client.fill(destination, ["wanted"], wanted)
    assert client.rest(destination, last="yes") == ["wanted"]


@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_jms_destination_is_a_uri(client, name, kind):
    selector = f"JMSDestination = '{kind}://{name}.b' OR last = 'yes'"
    client.subscribe(f"/{kind}/{name}.*", selector=selector)
    client.fill(f"/{kind}/{name}.a", ["unwanted"])
    client.fill(f"/{kind}/{name}.b", ["wanted"])
    assert client.rest(f"/{kind}/{name}.b", last="yes") == ["wanted"]


def test_jms_destination_of_a_virtual_topics_copy_is_the_topic(client, name):
    queue = f"/queue/Consumer.a.VirtualTopic.{name}"
    selector = f"JMSDestination = 'topic://VirtualTopic.{name}' OR last = 'yes'"
    client.subscribe(queue, selector=selector)
    client.fill(f"/topic/VirtualTopic.{name}", ["published"])
    assert client.rest(queue, last="yes") == ["published"]


def test_message_is_found_by_its_id(client, queue):
    client.fill(queue, "abc")
    subscription = client.subscribe(queue)
    wanted = client.hold(3)[1].headers["message-id"]
    client.unsubscribe(subscription)
    client.subscribe(queue, selector=f"JMSMessageID = '{wanted}'")
    assert client.receive().text == "b"


@pytest.mark.parametrize("selector", ["JMSRedelivered = TRUE", "JMSXDeliveryCount > 1"])
def test_selector_sees_a_redelivery(client, queue, selector):
    client.fill(queue, ["returned"])
    subscription = client.subscribe(queue)
    client.receive()
    client.unsubscribe(subscription)
    client.fill(queue, ["new"])
    client.subscribe(queue, selector=f"{selector} OR last = 'yes'")
    assert client.rest(queue, last="yes") == ["returned"]


def test_selectors_share_out_a_deep_backlog(join, client, queue):
    for number in range(DEEP):
        client.write("SEND", {"destination": queue, "odd": number % 2}, str(number))
    even, odd = join(), join()
    even.subscribe(queue, selector="odd = 0", ack="auto")
    odd.subscribe(queue, selector="odd = 1", ack="auto")
    assert [message.text for message in even.hold(DEEP // 2)] == numbers(DEEP)[0::2]
    assert [message.text for message in odd.hold(DEEP // 2)] == numbers(DEEP)[1::2]


def test_match_behind_a_page_of_others(client, queue, differs):
    client.fill(queue, numbers(5 * PAGE), color="red")
    client.fill(queue, ["blue"], color="blue")
    client.subscribe(queue, selector="color = 'blue'")
    if differs.activemq:
        assert client.gets_nothing()
    else:
        assert client.take(1) == ["blue"]


@pytest.mark.parametrize(
    ("selector", "headers"), [("n = 5", {"n": "5.0"}), ("priority = 4", {"priority": 4})]
)
def test_selector_that_only_matches_here(client, queue, differs, selector, headers):
    client.subscribe(queue, selector=f"{selector} OR last = 'yes'")
    client.fill(queue, ["match"], headers)
    assert client.rest(queue, last="yes") == differs(ours=["match"], activemq=[])
