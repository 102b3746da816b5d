"""The routes that concern the whole process, and no one virtual host."""

from typing import Any

from flask import Blueprint, g

from stompbroker.admin.api.description import described
from stompbroker.admin.api.values import Fields, plain
from stompbroker.admin.scope import require_every_host
from stompbroker.operations.node import Node, Reloaded


def create_node_api(node: Node) -> Blueprint:
    api = Blueprint("node_api", __name__, url_prefix="/api/v1")

    @api.post("/reload")
    @described("Read the settings and certificates again.", Reloaded)
    def reload() -> Any:
        require_every_host("a reload")
        Fields()
        return plain(node.reload(g.actor))

    return api
