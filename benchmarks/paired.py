"""Throughput of the working tree against another commit, in paired runs that take turns."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.bench import BUILD, OWN_PACKAGES, Bench
from benchmarks.load import Load
from benchmarks.report import Table, at_least, figure
from benchmarks.servers import postgres
from benchmarks.throughput import WORK, Work
from benchmarks.usage import cpu_seconds
from stompbroker._process import BrokerProcess

FLOOR = at_least(0.9)


def resolve(revision: str) -> str:
    """The full hash of a commit. Raises ValueError if the repository has no such commit."""
    command = ["git", "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"]
    done = subprocess.run(command, cwd=BUILD.parent, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(f"this repository has no commit {revision!r}")
    return done.stdout.strip()


def install(commit: str) -> Path:
    """The interpreter of an environment that holds `commit`. It is kept for the next run.

    Its libraries are held to the versions of this environment, so that only the broker differs.
    """
    folder = BUILD / "against" / commit
    source, pins, python = folder / "source", folder / "pins.txt", folder / "venv/bin/python"
    wanted = _run(sys.executable, "-m", "pip", "freeze", "--exclude-editable")
    finished = folder / "installed"
    if finished.exists() and pins.read_bytes() == wanted:
        return python
    print(f"Installing {commit[:7]} in {folder}", file=sys.stderr)
    source.mkdir(parents=True, exist_ok=True)
    finished.unlink(missing_ok=True)
    pins.write_bytes(wanted)
    _run("git", "archive", f"--output={folder / 'source.tar'}", commit)
    _run("tar", "-xf", folder / "source.tar", "-C", source)
    _run(sys.executable, "-m", "venv", "--clear", "--without-pip", folder / "venv")
    pip = [sys.executable, "-m", "pip", "--python", python]
    _run(*pip, "install", "--quiet", "--constraint", pins, f"{source}[postgres]")
    finished.touch()
    return python


def _run(*command: str | Path) -> bytes:
    done = subprocess.run(
        command, cwd=BUILD.parent, env=os.environ | OWN_PACKAGES, stdout=subprocess.PIPE, check=True
    )
    return done.stdout


def on_sqlite(bench: Bench, commit: str) -> Table:
    return _compare(bench, commit, "SQLite", WORK, "", "")


def on_postgres(bench: Bench, commit: str) -> Table:
    persistent = [work for work in WORK if "-D" in work.flags]
    with postgres() as server:
        settings = [f"[store]\nurl = {server.new_database()}" for _ in range(2)]
        return _compare(bench, commit, "PostgreSQL", persistent, *settings)


def _compare(
    bench: Bench, commit: str, store: str, rows: Sequence[Work], settings: str, base_settings: str
) -> Table:
    python = install(commit)
    columns = ("Work", "Working tree", commit[:7], "Ratio", "Range", "By CPU time", "Target", "Met")
    table = Table(f"Messages a second on {store}, against {commit[:7]}", columns)
    with bench.broker(settings) as tree, bench.broker(base_settings, python=python) as base:
        for work in rows:
            loads = {each: Load(bench, each.port, work.flags, work.kind) for each in (tree, base)}
            pairs = []
            for number in range(bench.rounds):
                # The order alternates, so that neither broker always runs in the other's wake.
                order = (base, tree) if number % 2 else (tree, base)
                pairs.append({broker: _rates(broker, loads[broker]) for broker in order})
            ratios = [pair[tree][0] / pair[base][0] for pair in pairs]
            by_cpu = median(pair[tree][1] / pair[base][1] for pair in pairs)
            rates = [figure(median(pair[each][0] for pair in pairs)) for each in (tree, base)]
            ratio, spread = median(ratios), f"{min(ratios):.2f} to {max(ratios):.2f}"
            cells = [f"{ratio:.2f}x", spread, f"{by_cpu:.2f}x", *FLOOR.cells(ratio, "x")]
            table.rows.append([str(work), *rates, *cells])
    return table


def _rates(broker: BrokerProcess, load: Load) -> tuple[float, float]:
    """Deliveries for each second on the clock, and for each second of the broker's CPU time."""
    before = cpu_seconds(broker.pid)
    result = load.run()
    return result["per_second"], result["messages"] / (cpu_seconds(broker.pid) - before)
