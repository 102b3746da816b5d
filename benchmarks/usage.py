"""What a broker's process has used, as Linux counts it."""

import ctypes
import re
import time
from functools import cache
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """The CPU time of all its threads. /proc has it only in ticks of 10 ms, which is too coarse."""
    return time.clock_gettime(_cpu_clock(pid))


@cache
def _cpu_clock(pid: int) -> int:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(f"process {pid} has ended")
    return clock.value


def bytes_written(pid: int) -> int:
    return int(re.findall(r"wchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[0])
