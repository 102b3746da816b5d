"""Runs scenarios, and cuts one that fails down to the few steps that it needs."""

import re
import shutil
import signal
import tempfile
import time
import traceback
from pathlib import Path
from random import Random
from typing import NamedTuple

from tests.simulation import broker_steps, client_steps
from tests.simulation.scenario import Profile, Scenario, Step
from tests.simulation.world import World

# A run takes a fraction of a second, unless a task loops for ever.
MOST_CPU_SECONDS = 20


def _give_up(*_):
    raise AssertionError("the broker never returns from a turn")


class Failure(NamedTuple):
    scenario: Scenario
    error: Exception
    transcript: list

    @property
    def kind(self):
        """The error's words, without the numbers that change when steps are left out."""
        return re.sub(r"\d+", "", f"{type(self.error).__name__} {self.error}")[:25]

    def __str__(self):
        seed, features, _ = self.scenario
        settings = Profile(self.scenario).settings().splitlines()
        trace = traceback.format_exception(self.error)
        return "\n".join(
            [
                f"Seed {seed} fails. To repeat it: make simulate ARGS='--seed {seed}'",
                f"Features: {', '.join(sorted(features)) or 'none'}",
                "Settings: " + "; ".join(dict.fromkeys(x for x in settings if x[-2:] != "= ")),
                *self.transcript,
                "".join(trace[-2:] if isinstance(self.error, AssertionError) else trace[-6:]),
            ]
        )


class Runner:
    def __init__(self, folder):
        self._folder = Path(folder)
        self._empty_store = Path(tempfile.mkdtemp(dir=folder))
        World(Scenario(0, frozenset(), ()), self._empty_store, []).rig.close()

    def run(self, scenario):
        """Returns its failure, or None."""
        folder, transcript = self._folder / "run", []
        shutil.copytree(self._empty_store, folder)
        world = World(scenario, folder, transcript)
        previous = signal.signal(signal.SIGVTALRM, _give_up)
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_CPU_SECONDS, 1)
        try:
            for kind, seed in (*scenario.steps, Step("drain", 0)):
                world.rig.random.seed(seed)
                step = getattr(client_steps, kind, None) or getattr(broker_steps, kind)
                step(world, Random(seed))
        except Exception as error:
            return Failure(scenario, error, transcript)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, previous)
            world.rig.close()
            shutil.rmtree(folder)
        return None

    def shrink(self, failure, seconds):
        """Leave out steps and features for as long as it fails in the same way."""
        deadline = time.monotonic() + seconds

        def attempt(**changes):
            nonlocal failure
            if time.monotonic() > deadline:
                return False
            outcome = self.run(failure.scenario._replace(**changes))
            if same := outcome is not None and outcome.kind == failure.kind:
                failure = outcome
            return same

        for size in (64, 32, 16, 8, 4, 2, 1, 1):
            end = len(failure.scenario.steps)
            while end > 0:
                steps = failure.scenario.steps
                attempt(steps=steps[: max(0, end - size)] + steps[end:])
                end -= size
            if size <= 2:
                for feature in sorted(failure.scenario.features):
                    attempt(features=failure.scenario.features - {feature})
        return failure
