"""Asks many hosts for their warnings, so that one which does not answer holds up no other."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from typing import NamedTuple

from stompbroker.operations import OperationError, Operations
from stompbroker.operations.snapshots import Listing, Overview, WarningInfo

# Other nodes have this many seconds to answer.
PATIENCE = 1.5
CAUSES_SHOWN = 5


class Report(NamedTuple):
    overview: Overview
    warnings: Listing[WarningInfo]


class Survey:
    """Requests share a question that is still open, so a silent host costs one thread at most."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, Future[Report | None]] = {}

    def take(self, hosts: Mapping[str, Operations]) -> dict[str, Report | None]:
        """A host that is not served or has not answered has no report."""
        afar = {name: self._ask(name, each) for name, each in hosts.items() if not each.serving}
        reports = {name: _report(each) for name, each in hosts.items() if name not in afar}
        wait(afar.values(), PATIENCE)
        return reports | {name: each.result() for name, each in afar.items() if each.done()}

    def _ask(self, name: str, operations: Operations) -> Future[Report | None]:
        def ask() -> None:
            try:
                answer.set_result(_report(operations))
            except Exception as error:
                answer.set_exception(error)

        with self._lock:
            self._open = {host: each for host, each in self._open.items() if not each.done()}
            if name in self._open:
                return self._open[name]
            answer: Future[Report | None] = Future()
            # An executor's threads would be waited for at the exit.
            threading.Thread(target=ask, name="survey", daemon=True).start()
            self._open[name] = answer
        return answer


def _report(operations: Operations) -> Report | None:
    try:
        overview = operations.overview()
        none: Listing[WarningInfo] = Listing((), None, 0)
        return Report(overview, operations.causes(limit=CAUSES_SHOWN) if overview.causes else none)
    except OperationError:
        return None
