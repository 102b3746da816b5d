"""The metrics of the process, which all its hosts share. A standby has them too."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from stompbroker import __version__
from stompbroker.admin.metrics.exposition import braced, family, histogram, label
from stompbroker.core.engine.latencies import BRIEF, Histogram

LAG_INTERVAL = 0.1


class ProcessMetrics:
    def __init__(self) -> None:
        self._lag = Histogram(BRIEF)
        self._standard = CollectorRegistry()
        ProcessCollector(registry=self._standard)

    def watch(self, reactor: Any) -> None:
        """A timer is late by as long as a client's frame would have waited at that moment."""

        def fire(due: float) -> None:
            self._lag.observe(max(0, reactor.seconds() - due))
            self.watch(reactor)

        reactor.callLater(LAG_INTERVAL, fire, reactor.seconds() + LAG_INTERVAL)

    def text(self) -> Iterator[str]:
        yield generate_latest(self._standard).decode()
        version = [braced(label("version", __version__))]
        yield from family("stompbroker_build_info", "1, with the version.", [(version, [1])])
        yield from histogram(
            "stompbroker_reactor_lag_seconds",
            "How late the broker's thread ran a timer.",
            [("", self._lag.snapshot())],
        )
