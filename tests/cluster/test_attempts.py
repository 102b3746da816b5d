"""When a node tries a host again."""

from types import SimpleNamespace

import pytest

from stompbroker.cluster.attempts import Attempts
from stompbroker.node.host import Failure


def pause_after_loss(attempts, at):
    host = SimpleNamespace(name="shop", failure=Failure("lost", "it is damaged", at))
    for _ in range(2):
        attempts.note(host, is_served=False)
    return attempts.pause(host, at)


def test_a_store_that_is_lost_again_and_again_is_opened_ever_more_slowly():
    attempts = Attempts()
    pauses = [pause_after_loss(attempts, at) for at in range(1, 10)]
    assert pauses == pytest.approx([0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5])
    assert pause_after_loss(attempts, 100) == pytest.approx(0.05)


def test_a_reload_forgives_earlier_losses():
    attempts = Attempts()
    for at in range(1, 10):
        pause_after_loss(attempts, at)
    attempts.forgiven_at = 9.5
    assert pause_after_loss(attempts, 10) == pytest.approx(0.05)
