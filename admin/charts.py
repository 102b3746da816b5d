"""The geometry of the charts, in a box that the page stretches to fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from stompbroker.admin import formats
from stompbroker.operations.snapshots import Point
from stompbroker.operations.wording import size

WIDTH, HEIGHT = 600, 100
MOST_POINTS = 180
# A chart spans the shortest of these that holds its points, so a new broker's is not mostly empty.
_MINUTES = (2, 10, 30, 60)
# Samples are at most ten seconds apart. Over a longer gap than this, nothing is known or drawn.
LONGEST_JOIN = 25.0


@dataclass(frozen=True)
class Series:
    label: str
    line: str
    area: str


@dataclass(frozen=True)
class Chart:
    series: list[Series]
    levels: list[str]  # top to bottom
    times: list[str]  # left to right
    description: str


def chart(points: Sequence[Point], labels: dict[str, str], in_bytes: bool = False) -> Chart:
    """`labels` names the fields to draw."""
    end = points[-1].at if points else 0.0
    covered = end - points[0].at if points else 0.0
    minutes = next((each for each in _MINUTES if covered <= each * 60), _MINUTES[-1])
    points = [point for point in points if end - point.at <= minutes * 60]
    xs = [WIDTH * (1 - (end - point.at) / (minutes * 60)) for point in points]
    gaps = [n for n, (a, b) in enumerate(pairwise(points), 1) if b.at - a.at > LONGEST_JOIN]
    values = {label: [getattr(p, field) for p in points] for field, label in labels.items()}
    peaks = {label: max(each, default=0) for label, each in values.items()}
    top = _round_up(max(peaks.values()), in_bytes)
    write = size if in_bytes else _short
    highest = ", ".join(f"{label} {write(peak)}" for label, peak in peaks.items())
    return Chart(
        [_series(label, xs, each, top, gaps) for label, each in values.items() if each],
        [write(top), write(top / 2), "0"],
        [f"{minutes} min ago", f"{minutes // 2} min", "now"],
        f"Highest in the last {minutes} minutes: {highest}" if points else "No samples yet",
    )


def _series(
    label: str, xs: list[float], values: list[float], top: float, gaps: list[int]
) -> Series:
    pairs = list(zip(xs, values, strict=True))
    step = math.ceil(len(pairs) / MOST_POINTS)
    line = area = ""
    for start, end in pairwise([0, *gaps, len(pairs)]):
        stretch = _path(pairs[start:end], step, top)
        line += stretch
        area += f"{stretch}V{HEIGHT}H{xs[start]:.0f}Z"
    return Series(label, line, area)


def _path(pairs: list[tuple[float, float]], step: int, top: float) -> str:
    """Only the highest of every `step` points is drawn, so that no spike is lost."""
    inner = [max(pairs[i : i + step], key=lambda pair: pair[1]) for i in range(0, len(pairs), step)]
    drawn = [pairs[0], *inner, pairs[-1]]
    return "M" + "L".join(f"{x:.0f} {HEIGHT * (1 - value / top):.1f}" for x, value in drawn)


def _round_up(peak: float, in_bytes: bool) -> float:
    """The top of the scale, chosen so that the middle line is at a round number too."""
    if in_bytes:
        return float(2 ** math.ceil(math.log2(max(peak, 2048))))
    unit: int = 10 ** math.floor(math.log10(max(peak, 1)))
    return next(step * unit for step in (2, 4, 6, 8, 10) if step * unit >= peak)


def _short(value: float) -> str:
    for limit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= limit:
            return formats.rate(value / limit) + suffix
    return formats.rate(value)
