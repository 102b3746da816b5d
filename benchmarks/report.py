"""Results as Markdown."""

import os
import platform
import re
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


def figure(value: float, unit: str = "") -> str:
    digits = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{digits}f}{unit}"


class Target(NamedTuple):
    bound: float
    is_floor: bool

    def cells(self, value: float | None, unit: str) -> list[str]:
        """The target and the verdict."""
        wanted = f"{'at least' if self.is_floor else 'at most'} {self.bound:g}{unit}"
        if value is None:
            return [wanted, "unknown"]
        met = value >= self.bound if self.is_floor else value <= self.bound
        return [wanted, "yes" if met else "**no**"]


def at_least(bound: float) -> Target:
    return Target(bound, is_floor=True)


def at_most(bound: float) -> Target:
    return Target(bound, is_floor=False)


@dataclass
class Table:
    title: str
    columns: Sequence[str] = ("Work", "Result", "Target", "Met")
    rows: list[Sequence[str]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    figures: bool = False  # All columns but the first hold figures, which align to the right.

    def add(self, work: str, value: float, unit: str, target: Target | None = None) -> None:
        verdict = target.cells(value, unit) if target else ["", ""]
        self.rows.append([work, figure(value, unit), *verdict])

    def compare(self, work: str, value: float, base: float, unit: str, target: Target) -> None:
        result = f"{value / base:.2f}x ({figure(value)} against {figure(base, unit)})"
        self.rows.append([work, result, *target.cells(value / base, "x")])

    def __str__(self) -> str:
        rule = ["---", *["--:" if self.figures else "---"] * (len(self.columns) - 1)]
        rows = [self.columns, rule, *self.rows]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([f"## {self.title}", lines, *self.failures, *self.notes])


def conditions(folder: Path, rounds: int, scale: float) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    disk = _output("findmnt", "--noheadings", "--output=FSTYPE", f"--target={folder}")
    listing = "--showformat=${Package} ${Version}\n"
    packages = _output("dpkg-query", "--show", listing, "activemq", "rabbitmq-server", "postgresql")
    return (
        f"# {_output(sys.executable, '-P', '-m', 'stompbroker', '--version')}\n\n"
        f"- {len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()},"
        f" {memory:.0f} GB of memory, stores on {disk}, Linux {platform.release()}.\n"
        f"- Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {packages}.\n"
        f"- Load average at the start {os.getloadavg()[0]:.2f}."
        f" Medians of {rounds} at scale {scale:g}, unless marked as one run."
    )


def _output(*command: str) -> str:
    try:
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    except FileNotFoundError:
        lines = []
    return ", ".join(line.strip() for line in lines) or "unknown"
