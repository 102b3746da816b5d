import re
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from openapi_spec_validator import validate

from stompbroker._process import BrokerProcess
from stompbroker.admin.access import is_for_programs
from stompbroker.admin.api.description import described, is_described
from stompbroker.admin.api.openapi import document
from stompbroker.admin.app import MAX_REQUEST_BODY
from stompbroker.passwords import hash_password
from tests.api.support import Api
from tests.monitoring import tour
from tests.monitoring.contract import CheckedApi, Contract
from tests.support.idle_node import standby_app
from tests.support.peer import Peer


def filled(path):
    return re.sub(r"{\w+}", "absent", path)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("openapi"), tour.SETTINGS) as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture(scope="module")
def contract(broker):
    return Contract(Api(broker).get("/openapi.json"))


@pytest.fixture(scope="module")
def api(broker, contract):
    return CheckedApi(broker, contract)


@pytest.fixture(scope="module")
def toured(broker, api, contract):
    with ExitStack() as peers:
        for stop in tour.STOPS:
            peer = peers.enter_context(Peer.dial(broker.port))
            stop(api, peer.connect({"client-id": stop.__name__}))
        yield dict(contract.succeeded)


def test_the_document_is_valid(api):
    validate(api.get("/openapi.json"))


def test_every_route_for_programs_describes_itself():
    app, lacking = standby_app(), []
    for rule in app.url_map.iter_rules():
        with app.test_request_context(rule.rule):
            if is_for_programs() and not is_described(app.view_functions[rule.endpoint]):
                lacking.append(rule.rule)
    assert not lacking, "put @described(...) of admin/api/description.py below these routes"


def test_a_new_route_appears_by_itself():
    @dataclass
    class Gadget:
        size: int | None

    app = standby_app()
    app.get("/api/v1/bare/<name>", endpoint="bare")(lambda name: {})
    app.get("/api/v1/gadget")(described("Get it.", Gadget)(lambda: {}))
    made = document(app)
    validate(made)
    assert made["paths"]["/api/v1/bare/{name}"]["get"]["parameters"][0]["name"] == "name"
    size = made["components"]["schemas"]["Gadget"]["properties"]["size"]
    assert size == {"anyOf": [{"type": "integer"}, {"type": "null"}]}


def test_the_document_names_the_prefix_that_it_is_served_under():
    answer = standby_app().test_client().get("/api/v1/openapi.json", "http://localhost/mq")
    assert answer.json["servers"] == [{"url": "/mq"}]


def test_every_route_answers_as_described(contract, toured):
    app = standby_app()

    def view(method, path):
        """One function may serve the same route under several prefixes."""
        endpoint = app.url_map.bind("").match(filled(path), method)[0]
        return app.view_functions[endpoint].__code__, path.rpartition("/")[2]

    seen = {view(*each) for each in toured}
    missed = [each for each in contract.operations if view(*each) not in seen]
    # A move succeeds only in a cluster, whose tests hold it against the document.
    missed.remove(("POST", "/api/v1/hosts/{name}/move"))
    assert not missed, "call these routes in tests/monitoring/tour.py"


def test_the_query_parameters_are_those_that_each_route_reads(api, contract, toured):
    def in_query(operation):
        return {each["name"] for each in operation["parameters"] if each["in"] == "query"}

    names = sorted(set().union(*map(in_query, contract.operations.values())))
    for (method, template), path in toured.items():
        if method != "GET" or not path.startswith("/api/"):
            continue
        # A Warning header names at most ten.
        queries = ["=&".join(names[at : at + 10]) + "=" for at in range(0, len(names), 10)]
        replies = [api.request("GET", f"{path}?{query}", root="") for query in queries]
        assert all(each.status == 200 for each in replies), path
        warnings = " ".join(each.headers.get("Warning", "").partition(":")[2] for each in replies)
        read = set(names) - set(re.findall(r"\w+", warnings))
        assert read == in_query(contract.operations[method, template]), template


def test_the_fields_are_those_that_each_route_takes(api, contract, toured):
    for (method, template), path in toured.items():
        content = contract.operations[method, template].get("requestBody", {}).get("content", {})
        if "application/json" in content:
            reply = api.request(method, path, '{"misspelt": 1}', root="")
            assert reply.status == 400, template
            taken = set(reply.json["error"].partition(" takes ")[2].split(", ")) - {"none"}
            assert taken == set(content["application/json"]["schema"]["properties"]), template


def test_errors_are_as_described(broker, api, contract):
    as_text = CheckedApi(broker, contract, headers={"Content-Type": "text/plain"})
    from_afar = CheckedApi(broker, contract, headers={"Host": "elsewhere.example"})
    for (method, path), operation in contract.operations.items():
        if operation.get("security") == []:
            continue
        body = None if method == "GET" else "{}"
        assert from_afar.request(method, filled(path), body, root="").status == 403
        if body:
            assert as_text.request(method, filled(path), body, root="").status == 415
        if "{" in path:
            assert api.request(method, filled(path), body, root="").status in (400, 404), path
    api.fetch("/queues", 400, limit="many")
    assert api.request("POST", "/messages", " " * (MAX_REQUEST_BODY + 1)).status == 413
    api.post("/messages", destination="/queue/small")
    api.post("/messages", 409, destination="/queue/small")
    api.post("/queues/small/purge", all=True)


def test_refused_sign_ins_are_as_described(start_broker, contract):
    broker = start_broker(f"[user:rita]\npassword_hash = {hash_password('pw')}\nconsole = read\n")
    nobody = CheckedApi(broker, contract)
    for (method, path), operation in contract.operations.items():
        reply = nobody.request(method, filled(path), None if method == "GET" else "{}", root="")
        assert reply.status == (200 if operation.get("security") == [] else 401), path
    CheckedApi(broker, contract, "rita:pw").post("/queues/a/pause", 403)
    guesses = (CheckedApi(broker, contract, f"rita:{number}") for number in range(30))
    assert any(each.request("GET", "/overview").status == 429 for each in guesses)


def test_a_standby_answers_as_described(contract):
    client, statuses = standby_app().test_client(), {}
    for method, path in contract.operations:
        if method == "GET":
            answer = client.get(filled(path))
            contract.check(
                method, filled(path), None, answer.status_code, answer.mimetype, answer.data
            )
            statuses[path] = answer.status_code
    assert statuses["/healthz"] == statuses["/api/v1/queues"] == 503
    assert statuses["/metrics"] == statuses["/api/v1/openapi.json"] == 200
