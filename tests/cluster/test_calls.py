"""One node's console and API, for a host that another serves."""

import dataclasses
import json
from http import HTTPStatus

import pytest

from stompbroker.cluster import codec
from stompbroker.operations.node import HostInfo
from tests.monitoring import tour
from tests.monitoring.contract import CheckedApi, Contract
from tests.support.peer import Peer


def test_every_route_answers_as_it_would_on_the_owner(cluster):
    cluster.add("owner", tour.SETTINGS)
    front = cluster.add("front", tour.SETTINGS)
    api = CheckedApi(front, Contract(front.api.get("/openapi.json")))
    for stop in [each for each in tour.STOPS if each is not tour.hosts]:
        peer = cluster.enter_context(Peer.dial(front.port))
        stop(api, peer.connect({"client-id": stop.__name__}))
    assert front.owners() == {"default": "owner"}
    pages = "/ /queues /queues/picky /topics /consumers /connections /jobs /search /schedules"
    for page in pages.split():
        assert front.api.request("GET", page, root="").status == 200, page
    assert front.api.request("GET", "/queues/absent").status == 404
    assert front.api.request("GET", "/queues?sort=colour").status == 400


def test_values_keep_their_types():
    value = [
        (1, 2.5, None),
        {b"\xff": {"\ud800"}},
        frozenset([True]),
        HostInfo("a", None, "moving"),
    ]
    value += [float("inf"), 2**70, ["list"]]
    assert repr(codec.decode(codec.encode(value))) == repr(value)


def test_a_field_of_a_later_version_is_dropped():
    sent = json.loads(codec.encode(host := HostInfo("a", "b", "serving")))
    sent[3]["new"] = 1
    assert codec.decode(json.dumps(sent).encode()) == host


@pytest.mark.parametrize("value", [HTTPStatus.OK, dataclasses.make_dataclass("Other", ["x"])(1)])
def test_only_the_brokers_own_classes_are_built(value):
    with pytest.raises(ValueError):
        codec.decode(codec.encode(value))
