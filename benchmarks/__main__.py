"""Run the benchmarks on loopback, and print their results as Markdown."""

import argparse
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    backlog,
    console,
    failover,
    footprint,
    prefetch,
    report,
    selecting,
    throughput,
)
from benchmarks.bench import BUILD, Bench

SUITES: dict[str, Callable[[Bench], report.Table]] = {
    "throughput": throughput.against_peers,
    "postgres": throughput.on_postgres,
    "backlog": backlog.run,
    "selectors": selecting.run,
    "prefetch": prefetch.run,
    "console": console.run,
    "footprint": footprint.run,
    "failover": failover.run,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="runs behind a median (default: 3)")
    parser.add_argument(
        "--scale",
        type=float,
        default=1.0,
        help="factor on counts and durations; the targets are meant for 1 (default: 1)",
    )
    parser.add_argument(
        "--folder",
        type=Path,
        default=BUILD,
        help="where the stores go: a real disk with 5 GB free (default: build)",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"no suite is called {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if arguments.rounds < 1 or not arguments.scale > 0:
        parser.error("--rounds and --scale must be above 0")
    return arguments


def main() -> int:
    """Fails if any run did. A missed target is a result, not a failure."""
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the brokers are stopped
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    arguments.folder.mkdir(parents=True, exist_ok=True)
    status = 0
    with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.folder) as folder:
        bench = Bench(Path(folder).absolute(), arguments.rounds, arguments.scale)
        print(report.conditions(bench.folder, bench.rounds, bench.scale), flush=True)
        for name in arguments.suites or SUITES:
            began = time.monotonic()
            try:
                table = SUITES[name](bench)
                print(f"\n{table}", flush=True)
                status |= bool(table.failures)
            except Exception:
                traceback.print_exc()
                print(f"\n**The suite {name} failed.**", flush=True)
                status = 1
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
