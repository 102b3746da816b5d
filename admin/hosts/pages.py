"""The pages that cover all of a user's hosts, and those of the nodes."""

from contextlib import suppress

from flask import Blueprint, current_app, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from stompbroker.admin.forms.blueprint import Outcome
from stompbroker.admin.hosts.api import visible_hosts, visible_nodes
from stompbroker.admin.hosts.outage import outage
from stompbroker.admin.hosts.survey import Survey
from stompbroker.admin.scope import node, require_every_host, scope, visible_operations
from stompbroker.config import DEFAULT_HOST
from stompbroker.core.errors import quoted
from stompbroker.operations import Invalid, NotFound, Unavailable

hosts_pages = Blueprint("hosts", __name__)
hosts_pages.record_once(lambda setup: setup.app.extensions.update(survey=Survey()))
hosts_pages.add_app_template_filter(outage)


@hosts_pages.before_app_request
def front_door() -> ResponseReturnValue | None:
    """The front page is the default host's overview only for those who have no other host."""
    if request.path != "/" or request.method not in ("GET", "HEAD"):
        return None
    if scope().several:
        return hosts()
    return None if scope().host == DEFAULT_HOST else redirect(url_for("pages.overview"), 303)


@hosts_pages.get("/hosts")
def hosts() -> ResponseReturnValue:
    listed = visible_hosts()
    if listed and all(host.state == "standby" for host in listed):
        return render_template("standby.html"), 503
    served = {host.name for host in listed if host.state == "serving"}
    asked = {name: each for name, each in visible_operations().items() if name in served}
    reports = current_app.extensions["survey"].take(asked)
    rows = [(host, reports.get(host.name)) for host in listed]
    nodes = []
    with suppress(Unavailable):
        nodes = visible_nodes() if scope().shows_nodes else []
    # A host that cannot say how it is counts as one warning, and so do nodes that disagree.
    troubles = sum(report.overview.causes if report else 1 for _, report in rows)
    troubles += any(each.lacks for each in nodes)
    return render_template("hosts/hosts.html", rows=rows, troubles=troubles, nodes=nodes)


@hosts_pages.get("/nodes")
def nodes() -> str:
    return render_template("hosts/nodes.html", nodes=visible_nodes(), hosts=visible_hosts())


@hosts_pages.route("/hosts/<name>/move", methods=["GET", "POST"])
def move(name: str) -> ResponseReturnValue:
    require_every_host("moving a host")
    if (host := next((each for each in visible_hosts() if each.name == name), None)) is None:
        raise NotFound(f"there is no host {quoted(name)}")
    if request.method != "POST":
        able = [each for each in visible_nodes() if not each.leaving and name not in each.lacks]
        others = [each for each in able if each.name != host.node]
        return render_template("hosts/move.html", host=host, targets=others)
    if not (target := request.form.get("node")):
        raise Invalid("choose a node")
    moved = node().move(name, target, g.actor)
    return Outcome(f"The node {moved.node} serves {name}.", url_for(".nodes")).show()
