"""Jobs and searches give way to other work, however much their selector costs."""

import pytest

from stompbroker.core.delivery.message import Message
from stompbroker.core.engine.agenda import TIME_SLICE
from stompbroker.operations import Selection

COST = 0.001


@pytest.mark.parametrize("persistent", ["true", "false"])
@pytest.mark.parametrize("work", ["count", "purge", "search"])
def test_timers_get_their_turn_during_a_costly_selector(world, monkeypatch, work, persistent):
    world.fill(300, persistent=persistent)
    matches, clock = Message.matches, world.clock
    stalls = []

    def slowly(message, selector):
        clock.rightNow += COST
        return matches(message, selector)

    def timed(step):
        def run(*arguments):
            began = clock.rightNow
            step(*arguments)
            stalls.append(clock.rightNow - began)

        return run

    # Everything that the core does is in a timer, a reply of the store, or an operator's call.
    call_later, agenda = clock.call_later, world.broker.agenda
    monkeypatch.setattr(clock, "call_later", lambda delay, call: call_later(delay, timed(call)))
    monkeypatch.setattr(world.store, "reply", timed(world.store.reply))
    monkeypatch.setattr(agenda, "advance", timed(agenda.advance))
    monkeypatch.setattr(Message, "matches", slowly)
    if work == "search":
        assert world.numbers(selector="n > 297") == [298, 299]
    else:
        assert world.run(work, Selection(selector="n > 297")).count == 2
    assert COST < max(stalls) < 4 * TIME_SLICE
