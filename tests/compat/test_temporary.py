import pytest

from tests.compat.support import DEEP, LAST, numbers
from tests.support import wait_until

pytestmark = pytest.mark.parametrize("kind", ["queue", "topic"])


@pytest.fixture
def own(kind):
    return f"/temp-{kind}/replies"


@pytest.fixture
def ask(join, client, queue, own):
    """A new connection sends `client` a request. Returns it, and the reply-to that arrived."""
    client.subscribe(queue)

    def request(**subscription):
        asker = join()
        asker.subscribe(own, **subscription)
        asker.fill(queue, ["request"], {"reply-to": own})
        message = client.receive()
        client.ack(message)
        return asker, message.headers["reply-to"]

    return request


def test_each_connection_gets_its_own_replies(ask, client, kind, own):
    askers = [ask(), ask()]
    for _, reply_to in askers:
        assert reply_to.startswith(f"/remote-temp-{kind}/")
        client.fill(reply_to, [reply_to])
    for asker, reply_to in askers:
        reply = asker.receive()
        assert (reply.text, reply.headers["destination"]) == (reply_to, own)


def test_owner_sees_its_own_name(client, queue, own):
    client.subscribe(queue)
    client.fill(queue, ["request"], {"reply-to": own})
    assert client.receive().headers["reply-to"] == own


def test_reply_is_selected_by_correlation_id(ask, client):
    asker, reply_to = ask(selector="JMSCorrelationID = '2'")
    for number in "12":
        client.fill(reply_to, [number], {"correlation-id": number})
    assert asker.take(1) == ["2"]


def test_many_replies_in_a_transaction(ask, client):
    asker, reply_to = ask(prefetch=10)
    for texts, end in (["aborted"], client.abort), ([*numbers(DEEP), LAST], client.commit):
        client.begin()
        client.fill(reply_to, texts, transaction="t")
        end()
    assert asker.until_last() == numbers(DEEP)


def test_subscription_by_a_stranger(ask, join, differs):
    _, reply_to = ask()
    outcome = join().outcome("SUBSCRIBE", destination=reply_to, id=1)
    assert outcome == differs(ours="error and close", activemq="receipt")


def test_send_after_the_owner_has_gone(ask, join, differs):
    asker, reply_to = ask()
    asker.disconnect()

    expected = differs(ours="receipt", activemq="error")
    assert wait_until(lambda: join().outcome("SEND", destination=reply_to) == expected)
