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
    archive,
    backlog,
    console,
    failover,
    footprint,
    hosts,
    jobs,
    neighbours,
    paired,
    prefetch,
    report,
    selecting,
    throughput,
)
from benchmarks.bench import BUILD, Bench
from benchmarks.production import exchanges, reload, shovel, transfer

SUITES: dict[str, Callable[[Bench], report.Table]] = {
    "throughput": throughput.against_peers,
    "postgres": throughput.on_postgres,
    "backlog": backlog.run,
    "selectors": selecting.run,
    "jobs": jobs.run,
    "archive": archive.run,
    "reload": reload.run,
    "exchanges": exchanges.run,
    "transfer": transfer.run,
    "prefetch": prefetch.run,
    "console": console.run,
    "footprint": footprint.run,
    "failover": failover.run,
    "hosts": hosts.on_sqlite,
    "nodes": hosts.on_nodes,
    "shovel": shovel.run,
    "neighbours": neighbours.run,
}
PAIRED_SUITES = {"throughput": paired.on_sqlite, "postgres": paired.on_postgres}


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
    parser.add_argument(
        "--rows",
        type=lambda text: text.replace(",", " ").split(),
        default=[],
        help=f"rows of the neighbours suite, separated by commas: {', '.join(neighbours.ROWS)}",
    )
    parser.add_argument(
        "--against",
        metavar="COMMIT",
        help="compare throughput (the default) or postgres with that commit, in paired runs",
    )
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"no suite is called {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if arguments.rounds < 1 or not arguments.scale > 0:
        parser.error("--rounds and --scale must be above 0")
    if unknown := [name for name in arguments.rows if name not in neighbours.ROWS]:
        parser.error(f"no row is called {unknown[0]!r}; choose from {', '.join(neighbours.ROWS)}")
    if arguments.rows:
        arguments.suites = arguments.suites or ["neighbours"]
        if "neighbours" not in arguments.suites:
            parser.error("--rows applies only to the neighbours suite")
    if arguments.against is not None:
        arguments.suites = arguments.suites or ["throughput"]
        if not PAIRED_SUITES.keys() >= set(arguments.suites):
            parser.error(f"--against applies only to {' and '.join(PAIRED_SUITES)}")
        try:
            arguments.against = paired.resolve(arguments.against)
        except ValueError as error:
            parser.error(str(error))
    return arguments


def run_suite(name: str, bench: Bench, arguments: argparse.Namespace) -> report.Table:
    if arguments.against:
        return PAIRED_SUITES[name](bench, arguments.against)
    if name == "neighbours":
        return neighbours.run(bench, arguments.rows)
    return SUITES[name](bench)


def main() -> int:
    """The exit status is 1 if a run failed. A missed target does not count as a failure."""
    arguments = parse_arguments()
    # SIGTERM unwinds the stack as Ctrl-C does, so that the brokers are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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
                table = run_suite(name, bench, arguments)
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
