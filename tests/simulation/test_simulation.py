import pytest

from stompbroker.core.delivery.message import Message
from stompbroker.extensions import BUILD
from tests.simulation.runner import Runner
from tests.simulation.scenario import FEATURES, Scenario

SEEDS = range(200)
BATCH = 20
SECONDS_TO_SHRINK = 20


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_no_scenario_breaks_a_rule(tmp_path, first):
    runner = Runner(tmp_path)
    for seed in range(first, first + BATCH):
        if failure := runner.run(Scenario.draw(seed)):
            pytest.fail(str(runner.shrink(failure, SECONDS_TO_SHRINK)), pytrace=False)


@pytest.mark.parametrize("seed", [367324648], ids=["a lane rewinds while a group is rerouted"])
def test_a_seed_that_found_a_fault(seed, tmp_path):
    assert not Runner(tmp_path).run(Scenario.draw(seed))


def test_the_seeds_have_every_pair_of_features():
    drawn = [Scenario.draw(seed).features for seed in SEEDS]
    together = {(one, other) for features in drawn for one in features for other in features}
    assert len(together) == len(FEATURES) ** 2


@pytest.mark.skipif(BUILD == "compiled", reason="a compiled method cannot be replaced")
def test_a_fault_is_found_and_shown_in_a_few_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(Message, "mark_redelivered", lambda message: None)
    runner = Runner(tmp_path)

    found = next(filter(None, (runner.run(Scenario.draw(seed)) for seed in SEEDS)))
    short = runner.shrink(found, SECONDS_TO_SHRINK)

    assert "wrong `redelivered`" in str(short.error)
    assert len(short.scenario.steps) < 10
    assert f"--seed {found.scenario.seed}" in str(short)
    assert runner.run(short.scenario).transcript == short.transcript
