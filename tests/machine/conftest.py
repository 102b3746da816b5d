from pathlib import Path

import pytest

from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.support import unavailable


class WallClock:
    """Steps the wall clock of each process that has `environment`, and leaves the monotonic one.

    With Debian 12's libfaketime, `time.sleep` fails in such a process.
    """

    def __init__(self, folder):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        self._file = folder / "clock-offset"
        self._offset = 0
        self.step(0)
        self.environment = {
            "LD_PRELOAD": str(library or unavailable("libfaketime")),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            # Otherwise every wait for the GIL times out at once, and the threads starve each other.
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def step(self, seconds):
        self._offset += seconds
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{self._offset:+d}\n")
        draft.replace(self._file)


@pytest.fixture(scope="module")
def wall_clock(tmp_path_factory):
    return WallClock(tmp_path_factory.mktemp("clock"))


@pytest.fixture(params=[60, -60], ids=["forward", "back"])
def step(request, wall_clock):
    return lambda: wall_clock.step(request.param)
