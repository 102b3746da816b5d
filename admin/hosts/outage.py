"""Says why a host gives no answer."""

from contextlib import suppress

from flask import request

from stompbroker.admin.scope import is_of_a_host, node, scope
from stompbroker.operations import OperationError
from stompbroker.operations.node import HostInfo


def unserved_host() -> HostInfo | None:
    """The request's host, unless the whole broker stands by or has no other to tell it from."""
    current = scope()
    if is_of_a_host(request.endpoint) and (current.clustered or len(node().settings.hosts) > 1):
        with suppress(OperationError):
            for host in node().hosts():
                if host.name == current.host and host.state != "standby":
                    return host
    return None


def outage(host: HostInfo) -> str:
    """What follows the host's name in a sentence."""
    if host.state == "failed":
        return f"has failed: {host.cause}"
    if host.state == "standby":
        return "is not served by this broker, which stands by"
    if host.state == "moving":
        return "is starting, stopping or moving to another node"
    return f"gave no answer from the node {host.node}" if host.node else "gave no answer"
