from types import SimpleNamespace

import pytest

from stompbroker.core.engine.agenda import TIME_SLICE, Agenda
from tests.support.clock import ManualClock


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def done():
    return []


@pytest.fixture
def agenda(clock, done):
    agenda = Agenda(clock)
    agenda.on_failure = lambda error: done.append(str(error))
    return agenda


class Task:
    def __init__(self, work):
        self.serve = self.flush = work


@pytest.fixture
def make(clock, done):
    def steps(name, count):
        """Each step takes a quarter of a slice."""
        for _ in range(count):
            clock.rightNow += TIME_SLICE / 4
            done.append(name)
            yield None

    return SimpleNamespace(task=lambda name: Task(lambda: done.append(name)), steps=steps)


def fail():
    raise ValueError("failed")


def test_a_turn_runs_each_task_once_then_flushes_and_ends(agenda, make, done):
    first = make.task("first")
    agenda.at_end_of_turn(lambda: done.append("end"))
    agenda.flush_soon(make.task("flush"))
    for task in (first, make.task("second"), first):
        agenda.schedule(task)
    agenda.advance()
    assert done == ["first", "second", "flush", "end"]


@pytest.mark.parametrize(
    "add",
    [
        Agenda.schedule,
        Agenda.resume_later,
        Agenda.flush_soon,
        lambda agenda, task: agenda.serve_every_turn(task, True),
        lambda agenda, task: agenda.at_end_of_turn(task.serve),
    ],
    ids=["scheduled", "interrupted", "flushed", "every turn", "end of turn"],
)
def test_a_task_that_raises_does_not_drop_the_others(agenda, clock, make, done, add):
    for task in (make.task("before"), Task(fail), make.task("after")):
        add(agenda, task)
    agenda.advance()
    clock.advance(0)
    assert done == ["before", "failed", "after"]


def test_what_a_timer_scheduled_runs_even_if_it_then_raises(agenda, clock, make, done):
    agenda.every(1, lambda: (agenda.schedule(make.task("task")), fail()))
    for _ in range(2):
        with pytest.raises(ValueError, match="failed"):
            clock.advance(1)
    assert done == ["task", "task"]


def test_long_work_gives_way_and_still_ends(agenda, clock, make, done):
    agenda.spawn(make.steps("long", 100))
    agenda.advance()
    assert len(done) <= 5 and not agenda.idle
    agenda.schedule(make.task("short"))
    clock.advance(0)
    assert done.index("short") <= 10
    assert (done.count("long"), agenda.idle) == (100, True)


def test_long_tasks_take_turns(agenda, clock, make, done):
    for name in "abc":
        agenda.spawn(make.steps(name, 40))
    agenda.advance()
    clock.advance(0)
    assert min(done[:60].count(name) for name in "abc") >= 15


def test_steps_that_wait_go_on_only_when_woken(agenda, clock, done):
    wakers = []

    def steps():
        yield wakers.append
        done.append("woken")

    agenda.spawn(steps())
    agenda.advance()
    clock.advance(60)
    assert (done, agenda.idle) == ([], True)
    agenda.event(wakers.pop())()
    assert done == ["woken"]


def test_nothing_runs_after_a_stop(agenda, clock, make, done):
    agenda.later(1, lambda: done.append("timer"))
    agenda.spawn(make.steps("long", 100))
    agenda.advance()
    agenda.stop()
    done.clear()
    clock.advance(2)
    assert done == []


@pytest.mark.parametrize("floods", [1, 100])
def test_thousands_of_tasks_that_others_schedule_do_not_go_before_a_newcomer(
    agenda, clock, make, done, floods
):
    def flood():
        for _ in range(5000 // floods):
            agenda.spawn(make.steps("flood", 1))

    for _ in range(floods):
        agenda.schedule(Task(flood))
    agenda.advance()
    agenda.schedule(make.task("newcomer"))
    while not agenda.idle:
        clock.advance(0)

    assert done.count("flood") == 5000
    assert done.index("newcomer") < 250
