import pytest

from tests.compat.support import DEEP, numbers


@pytest.fixture(scope="module")
def broker(launch):
    with launch("[queue:>]\nprioritized = yes\n", 'prioritizedMessages="true"') as started:
        yield started


def test_highest_priority_goes_first_and_equals_keep_their_order(client, queue):
    for text, priority in ("a", 1), ("b", 4), ("c", 9), ("d", 4), ("e", 9):
        client.fill(queue, [text], priority=priority)
    client.subscribe(queue, prefetch=1)
    assert client.take(5) == list("cebda")


def test_priority_with_a_selector_and_a_transaction(client, queue):
    client.begin()
    for priority in range(10):
        client.fill(queue, [str(priority)], priority=priority, odd=priority % 2, transaction="t")
    client.commit()
    client.subscribe(queue, selector="odd = 1")
    assert client.take(5) == list("97531")


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
def test_urgent_message_overtakes_a_deep_backlog(broker, join, queue, restart):
    client = join()
    client.fill(queue, numbers(DEEP), priority=1)
    client.fill(queue, ["urgent"], priority=9)
    if restart:
        broker.restart()
        client = join()
    client.subscribe(queue, prefetch=1)
    assert client.take(DEEP + 1) == ["urgent", *numbers(DEEP)]
