"""`make simulate`: runs scenarios until one fails or the time is up."""

import argparse
import random
import sys
import tempfile
import time
from itertools import count

from tests.simulation.runner import Runner
from tests.simulation.scenario import Scenario


def main():
    parser = argparse.ArgumentParser(prog="make simulate ARGS=...", description=__doc__)
    parser.add_argument("--minutes", type=float, default=5, help="how long to run (default: 5)")
    parser.add_argument("--first", type=int, help="the first seed (default: a random one)")
    parser.add_argument("--seed", type=int, help="run this seed alone")
    parser.add_argument("--shrink", type=float, default=60, help="seconds to shorten a failure")
    options = parser.parse_args()
    first = random.randrange(10**9) if options.first is None else options.first
    seeds = count(first) if options.seed is None else [options.seed]
    end, runs = time.monotonic() + 60 * options.minutes, 0
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(folder)
        for seed in seeds:
            if failure := runner.run(Scenario.draw(seed)):
                print(runner.shrink(failure, options.shrink))
                return 1
            runs += 1
            if time.monotonic() > end:
                break
    print(f"{runs} scenarios passed, up to seed {seed}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
