"""Prometheus's text format. Its own client makes an object for each sample, which is too slow."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from stompbroker.core.engine.latencies import Distribution

# The text is sent in pieces, since joining it all at once would keep the broker's thread waiting.
LINES_AT_ONCE = 5000
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# The labels of some samples, as `braced` gives them, and their values.
Samples = tuple[Sequence[str], Sequence[float | None]]


def label(name: str, value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace("\n", "\\n").replace('"', '\\"')
    return f'{name}="{escaped}"'


def braced(*labels: str) -> str:
    """Empty labels are left out."""
    joined = ",".join(filter(None, labels))
    return joined and f"{{{joined}}}"


def family(name: str, explanation: str, parts: Iterable[Samples]) -> Iterator[str]:
    """A counter if the name ends in _total, or else a gauge. A value of None is left out."""
    yield _heading(name, explanation, "counter" if name.endswith("_total") else "gauge")
    for labels, values in parts:
        yield from _lines(name, labels, values)


def histogram(
    name: str, explanation: str, parts: Iterable[tuple[str, Distribution]]
) -> Iterator[str]:
    """Each distribution comes with its label, which may be empty."""
    yield _heading(name, explanation, "histogram")
    for own, distribution in parts:
        bounds = [*(str(float(each)) for each in distribution.bounds), "+Inf"]
        counts = list(accumulate(distribution.counts))
        buckets = [braced(own, label("le", bound)) for bound in bounds]
        yield from _lines(f"{name}_bucket", buckets, counts)
        yield from _lines(f"{name}_sum", [braced(own)], [distribution.total])
        yield from _lines(f"{name}_count", [braced(own)], counts[-1:])


def gathered(texts: Iterable[str], least: int = 64 * 1024) -> Iterator[str]:
    """Each piece of an answer waits for a turn of the broker's thread, so small ones are joined."""
    held: list[str] = []
    size = 0
    for text in texts:
        held.append(text)
        if (size := size + len(text)) >= least:
            yield "".join(held)
            held, size = [], 0
    yield "".join(held)


def _heading(name: str, explanation: str, kind: str) -> str:
    return f"# HELP {name} {explanation}\n# TYPE {name} {kind}\n"


def _lines(name: str, labels: Sequence[str], values: Sequence[float | None]) -> Iterator[str]:
    for start in range(0, len(values), LINES_AT_ONCE):
        piece = slice(start, start + LINES_AT_ONCE)
        # Most queues have the same few values, and writing a number is most of a line's cost.
        texts = {each: "" if each is None else f" {float(each)}\n" for each in set(values[piece])}
        samples = zip(labels[piece], map(texts.get, values[piece]), strict=True)
        yield "".join([f"{name}{own}{text}" for own, text in samples if text])
