"""Keeps some file descriptors free, however many clients connect.

The broker opens files long after it has started: modules and codecs on first use, templates,
SQLite's temporary files, a new connection to PostgreSQL. None of that may fail because of a crowd.
"""

import os
import resource
from contextlib import suppress

# STOMP connections leave this many descriptors free. The console may use half of them, so that an
# operator can still look at a full broker.
STOMP_RESERVE = 64
CONSOLE_RESERVE = STOMP_RESERVE // 2
# Under a lower limit than this, the reserves shrink in proportion.
_SMALL_LIMIT = 256
# macOS refuses a soft limit above this when the hard limit is infinite.
_OPEN_MAX = 10_240


def limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def raise_limit() -> None:
    """The usual soft limit of 1,024 files is far below max_connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, _OPEN_MAX) if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def has_room(reserve: int) -> bool:
    """A new descriptor takes the lowest free number, which shows how near the limit is."""
    try:
        lowest_free = os.open(os.devnull, os.O_RDONLY)
    except OSError:
        return False
    os.close(lowest_free)
    most = limit()
    return lowest_free < most - reserve * min(most / _SMALL_LIMIT, 1)
