"""What a load balancer and a process manager ask. Neither needs a sign-in or waits for a host."""

from typing import NotRequired

from flask import Blueprint
from flask.typing import ResponseReturnValue

from stompbroker.admin.api.description import described
from stompbroker.operations.node import Node

PROBES = ("/healthz", "/livez")


def create_probes(node: Node) -> Blueprint:
    probes = Blueprint("probes", __name__)

    @probes.get("/healthz")
    @described(
        "Say whether this broker serves.",
        {"status": str},
        also={503: {"status": str, "cause": NotRequired[str]}},
        sign_in=False,
    )
    def health() -> ResponseReturnValue:
        health = node.health()
        answer = {"status": health.status} | ({"cause": health.cause} if health.cause else {})
        return answer, 200 if health.status == "serving" else 503

    @probes.get("/livez")
    @described("Say that the process is sound, on a standby too.", {"status": str}, sign_in=False)
    def life() -> ResponseReturnValue:
        """The reactor carries the request and the answer, so a hung one gives none."""
        return {"status": "alive"}

    return probes
