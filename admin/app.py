"""The Flask application, with the safety rules that pages and API share."""

import logging
import secrets
from functools import partial
from importlib.resources import files
from typing import cast

from flask import Flask, Response, abort, jsonify, render_template, request
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFProtect
from werkzeug.exceptions import HTTPException, InternalServerError, default_exceptions
from werkzeug.local import LocalProxy

from stompbroker.admin.access import Gate, is_for_programs, only_reads
from stompbroker.admin.api.node import create_node_api
from stompbroker.admin.api.openapi import openapi
from stompbroker.admin.api.routes import create_api
from stompbroker.admin.archive import archive_api, archive_pages
from stompbroker.admin.charts import chart
from stompbroker.admin.cookies import SessionCookies
from stompbroker.admin.forgery import refuse_forgeries
from stompbroker.admin.formats import FILTERS
from stompbroker.admin.forms import forms
from stompbroker.admin.hosts.api import hosts_api
from stompbroker.admin.hosts.outage import outage, unserved_host
from stompbroker.admin.hosts.pages import hosts_pages
from stompbroker.admin.metrics.routes import create_metrics
from stompbroker.admin.pages import pages
from stompbroker.admin.parameters import NotingRequest, warn_of_unknown_parameters
from stompbroker.admin.probes import create_probes
from stompbroker.admin.proxies import TrustedProxies
from stompbroker.admin.routing import NameConverter, came_from
from stompbroker.admin.scope import route_hosts, visible_operations
from stompbroker.admin.views import in_section, operations, this_page
from stompbroker.operations import OperationError, Operations, Unavailable
from stompbroker.operations.node import Node
from stompbroker.operations.wording import size
from stompbroker.server.identity import Identities

log = logging.getLogger("stompbroker.console")

MAX_REQUEST_BODY = 1024 * 1024
TOO_LARGE_PAGE = "/too-large"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def create_app(node: Node, identities: Identities) -> Flask:
    app = Flask("stompbroker.admin", template_folder=str(files("stompbroker.templates")))
    app.config.update(
        SECRET_KEY=secrets.token_bytes(32),  # A new key at each start signs everyone out.
        SESSION_COOKIE_SAMESITE="Lax",
        MAX_CONTENT_LENGTH=MAX_REQUEST_BODY,
        MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BODY,
        WTF_CSRF_TIME_LIMIT=None,  # A token lasts as long as its session.
        WTF_CSRF_CHECK_DEFAULT=False,
    )
    app.request_class = NotingRequest
    app.session_interface = SessionCookies()
    app.url_map.converters["default"] = NameConverter
    app.url_map.merge_slashes = False
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(chart=chart, this_page=this_page, came_from=came_from)
    app.jinja_env.tests.update(in_section=in_section)
    app.jinja_env.filters.update(FILTERS)
    app.extensions["node"] = node
    proxies = TrustedProxies(app.wsgi_app, lambda: node.settings.admin.trusted_proxies)
    app.wsgi_app = app.extensions["proxies"] = proxies  # type: ignore[method-assign]

    gate = Gate(identities)
    app.before_request(gate.admit)
    app.before_request(partial(refuse_forgeries, CSRFProtect(app)))
    app.after_request(_add_headers)
    app.after_request(warn_of_unknown_parameters)
    app.add_url_rule(TOO_LARGE_PAGE, view_func=_too_large)
    app.register_error_handler(HTTPException, _error_response)
    app.register_error_handler(OperationError, _operation_error_response)
    app.register_error_handler(Exception, _internal_error_response)
    app.register_blueprint(gate.blueprint())
    app.register_blueprint(pages)
    app.register_blueprint(forms)
    app.register_blueprint(archive_pages)
    app.register_blueprint(archive_api)
    app.register_blueprint(openapi)
    app.register_blueprint(create_api(cast(Operations, LocalProxy(operations))))
    app.register_blueprint(create_node_api(node))
    app.register_blueprint(create_metrics(visible_operations))
    app.register_blueprint(create_probes(node))
    app.register_blueprint(hosts_api)
    app.register_blueprint(hosts_pages)
    route_hosts(app)
    return app


def _add_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _error_response(error: HTTPException) -> ResponseReturnValue:
    headers = [(name, value) for name, value in error.get_headers() if name != "Content-Type"]
    cause = error.description
    if error is request.routing_exception:
        lacking = "does not exist" if error.code == 404 else f"does not take {request.method}"
        cause = f"{request.path} {lacking}"
    if is_for_programs():
        return jsonify(error=cause), error.code or 500, headers
    template = "standby.html" if error.code == 503 and only_reads() else "error.html"
    return render_template(template, error=error, cause=cause), error.code or 500, headers


def _operation_error_response(error: OperationError) -> ResponseReturnValue:
    if not isinstance(error, Unavailable) or (host := unserved_host()) is None:
        return _error_response(default_exceptions[error.status](str(error)))
    cause = str(error) if host.state == "serving" else f"the host {host.name} {outage(host)}"
    if only_reads() and not is_for_programs():
        return render_template("hosts/unserved.html", host=host, cause=cause), 503
    doubt = "" if only_reads() else "; see whether the change was made before you try again"
    return _error_response(default_exceptions[503](cause + doubt))


def _too_large() -> ResponseReturnValue:
    """A form that is too large never reaches Flask. Its browser is sent here."""
    most = size(MAX_REQUEST_BODY)
    abort(413, f"a form holds at most {most}, so nothing was done; send larger messages over STOMP")


def _internal_error_response(error: Exception) -> ResponseReturnValue:
    log.error("%s %s failed", request.method, request.path, exc_info=error)
    return _error_response(
        InternalServerError("the console failed; the broker's log has the details")
    )
