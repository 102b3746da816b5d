"""A fault in the background work on one queue is logged, and spares the others."""

import pytest

from stompbroker.operations.statistics import scan_scheduler
from stompbroker.operations.statistics.scans import HeadScan, SelectorScan
from stompbroker.operations.warnings import selector_checks


def unmatched(world):
    return {warning.queue for warning in world.warnings("unmatched-messages")}


@pytest.mark.parametrize(
    ("owner", "step"), [(SelectorScan, "take"), (HeadScan, "take"), (selector_checks, "_unmatched")]
)
def test_a_failed_step_is_logged_and_the_rounds_go_on(world, monkeypatch, caplog, owner, step):
    sound = getattr(owner, step)

    def faulty(subject, *more):
        if getattr(subject, "queue", subject).address == "/queue/bad":
            raise RuntimeError("injected")
        return sound(subject, *more)

    monkeypatch.setattr(owner, step, faulty)
    for address in "/queue/bad", "/queue/good":
        world.fill(3, address, color="red")
        world.consumer(address, selector="color = 'blue'")
    world.repeat(lambda: None, 20)
    assert unmatched(world) == {"good"}
    assert "RuntimeError: injected" in caplog.text
    monkeypatch.undo()
    world.repeat(lambda: None, scan_scheduler.FAILURE_DELAY, every=1)
    assert unmatched(world) == {"good", "bad"}
    caplog.clear()
