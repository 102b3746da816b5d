"""`/metrics` for Prometheus."""

from collections.abc import Callable, Mapping
from itertools import chain

from flask import Blueprint, Response, current_app

from stompbroker.admin.api.description import described
from stompbroker.admin.metrics.exposition import CONTENT_TYPE, gathered
from stompbroker.admin.metrics.hosts import hosts_text, snapshot_of
from stompbroker.admin.metrics.process import ProcessMetrics
from stompbroker.operations import Operations


def create_metrics(visible_hosts: Callable[[], Mapping[str, Operations]]) -> Blueprint:
    """`visible_hosts` is asked in each request."""
    blueprint = Blueprint("metrics", __name__)
    blueprint.record_once(lambda setup: setup.app.extensions.update(process=ProcessMetrics()))

    @blueprint.get("/metrics")
    @described("Get the metrics, in Prometheus's text format.", "text/plain")
    def metrics() -> Response:
        snapshots = {name: snapshot_of(each) for name, each in visible_hosts().items()}
        text = chain(current_app.extensions["process"].text(), hosts_text(snapshots))
        return Response(gathered(text), content_type=CONTENT_TYPE)

    return blueprint
