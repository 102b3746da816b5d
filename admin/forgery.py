"""Tells forged requests from those of our own pages, and those from forms that have gone stale."""

from flask import abort, flash, redirect, render_template, request
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError, CSRFProtect

from stompbroker.admin.access import is_for_programs, only_reads
from stompbroker.admin.routing import came_from


def refuse_forgeries(csrf: CSRFProtect) -> ResponseReturnValue | None:
    if only_reads() or request.routing_exception:
        return None
    if is_for_programs():
        if request.mimetype != "application/json":
            # This stands in for a CSRF token: no other site can make a browser send this type.
            abort(415, "a POST needs Content-Type: application/json")
        return None
    try:
        csrf.protect()
    except CSRFError:
        return _without_token()
    return None


def _without_token() -> ResponseReturnValue | None:
    """A token goes stale at each sign-in and each restart."""
    own = _is_from_own_page()
    # Browsers always name a form's origin, so a request without one is no other site's doing.
    if request.endpoint == "access.sign_out" and (own or request.origin is None):
        return None
    if request.endpoint == "access.sign_in":
        # The token only shows where a form came from, and the browser has vouched for that.
        problem = "This form was out of date, so nothing was done. Please sign in again."
        return None if own else (render_template("sign_in.html", problem=problem), 400)
    if not own:
        abort(400, "this form has no valid CSRF token, so nothing was done; reload its page")
    flash("That page was out of date, so nothing was done. Please try again.", "warn")
    return redirect(came_from(), 303)


def _is_from_own_page() -> bool:
    """A page cannot set these headers. Behind a proxy, the origin's scheme may not be ours."""
    site = request.headers.get("Sec-Fetch-Site", "same-origin")
    return site == "same-origin" and (request.origin or "").partition("://")[2] == request.host
