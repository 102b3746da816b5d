"""The benchmarks' own machinery. Nothing here judges the broker's speed."""

import signal
import sys

import pytest

from benchmarks import neighbours, paired
from benchmarks.bench import Bench
from benchmarks.neighbours import trial

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")


@pytest.fixture
def bench(tmp_path):
    # A row borrows the timer that pytest-timeout uses.
    left, _ = signal.getitimer(signal.ITIMER_REAL)
    yield Bench(tmp_path, rounds=1, scale=0.01)
    signal.setitimer(signal.ITIMER_REAL, left)


def test_a_row_reports_its_cost_and_its_stall_beside_their_targets(bench):
    table = neighbours.run(bench, ["interval-topic"])
    assert table.failures == []
    assert [row[3] for row in table.rows] == ["at most 2x", "at most 100 ms"]
    assert float(table.rows[1][2].removesuffix(" ms").replace(",", "")) > 0
    assert list(bench.folder.iterdir()) == []


def test_a_refused_setting_and_an_endless_row_fail_only_their_own_rows(bench, monkeypatch):
    monkeypatch.setitem(neighbours.ROWS, "odd", lambda row: row.start("[limits]\nmax_oddness = 1"))
    (failure,) = neighbours.run(bench, ["odd"]).failures
    assert "refused the setting" in failure and "unknown key 'max_oddness'" in failure

    monkeypatch.setattr(trial, "ROW_SECONDS", 0.1)
    monkeypatch.setitem(neighbours.ROWS, "endless", lambda row: signal.pause())
    monkeypatch.setitem(neighbours.ROWS, "next", lambda row: row.check("it", "ran", "ran", True))
    table = neighbours.run(bench, ["endless", "next"])
    assert table.failures == ["`endless` failed: it took more than 0.1 s"]
    assert [row[-1] for row in table.rows] == ["**no**", "yes"]


def test_an_unknown_commit_is_named():
    with pytest.raises(ValueError, match="no commit 'no-such-commit'"):
        paired.resolve("no-such-commit")
