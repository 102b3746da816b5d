"""Sign-in and roles. Every request passes `Gate.admit` first."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Mapping

from flask import Blueprint, abort, flash, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import TooManyRequests, Unauthorized

from stompbroker.admin.credentials import Credentials
from stompbroker.admin.probes import PROBES
from stompbroker.admin.proxies import host_headers
from stompbroker.admin.routing import came_from, front_page, local_url, own_url
from stompbroker.config import User, is_loopback_url

log = logging.getLogger("stompbroker.console")

SIGN_IN_LASTS = 12 * 3600
MAX_SIGN_INS = 1000
_OPEN_ENDPOINTS = {"static", "access.sign_in", "access.sign_out"}


def is_for_programs() -> bool:
    """Whether this is the API, the metrics or a probe, and not a page."""
    return request.path in ("/api", "/metrics", *PROBES) or request.path.startswith("/api/")


def only_reads() -> bool:
    return request.method in ("GET", "HEAD", "OPTIONS")


class Gate:
    """Sets `g.actor` and `g.may_change`, or turns the request away."""

    def __init__(self, users: Callable[[], Mapping[str, User]]) -> None:
        self._current_users = users
        self._credentials = Credentials(users())
        self._lock = threading.Lock()
        # The cookie holds only a key to this table, so signing out voids every copy of the cookie.
        self._sign_ins: dict[str, tuple[User, float]] = {}

    @property
    def _users(self) -> Mapping[str, User]:
        return self._current_users()

    def admit(self) -> ResponseReturnValue | None:
        if request.path in PROBES:
            return None
        if not self._users:
            _check_host()
            g.actor, g.may_change = "local", True
            return None
        if request.endpoint in _OPEN_ENDPOINTS:
            return None
        user = self._api_user() if is_for_programs() else self._signed_in()
        if user is None:
            return _to_sign_in()
        g.actor, g.may_change, g.signed_in = user.name, user.console == "admin", True
        if not (g.may_change or only_reads()):
            abort(403, f"{user.name} may only read; changes need console = admin")
        return None

    def _signed_in(self) -> User | None:
        user, until = self._sign_ins.get(session.get("sign_in", ""), (None, 0))
        if user is None or time.monotonic() >= until:
            return None
        now = self._users.get(user.name)
        holds = now is not None and now.password_hash == user.password_hash
        return now if holds and now is not None and now.console != "none" else None

    def _api_user(self) -> User:
        given = request.authorization
        if given is not None and given.type == "basic":
            user = self._verify(given.username or "", given.password or "")
            cause = "wrong user name or password"
        else:
            # Another site can make a browser send its cookie, so a cookie allows only reading.
            user = self._signed_in() if only_reads() else None
            cause = "sign in with HTTP Basic"
        if user is None:
            challenge = WWWAuthenticate("basic", {"realm": "stompbroker", "charset": "UTF-8"})
            raise Unauthorized(cause, www_authenticate=challenge)
        if user.console == "none":
            abort(403, _no_role(user))
        return user

    def _verify(self, name: str, password: str) -> User | None:
        address = request.remote_addr or "0.0.0.0"
        self._credentials.reconfigure(self._users)
        user = self._credentials.check(name, password, address)
        if user is None:
            # An unknown name is not logged: it is often a password typed into the wrong field.
            known = name if name in self._users else "an unknown user"
            log.warning("failed sign-in as %s from %s", known, address)
        return user

    def blueprint(self) -> Blueprint:
        pages = Blueprint("access", __name__)
        pages.add_url_rule("/sign-in", "sign_in", self._sign_in, methods=["GET", "POST"])
        pages.add_url_rule("/sign-out", "sign_out", self._sign_out, methods=["POST"])
        return pages

    def _sign_in(self) -> ResponseReturnValue:
        onward = redirect(local_url(request.args.get("next")), 303)
        if not self._users or (only_reads() and self._signed_in()):
            return onward
        if only_reads():
            return render_template("sign_in.html")
        try:
            user = self._verify(request.form.get("name", ""), request.form.get("password", ""))
        except TooManyRequests as error:
            page = render_template("sign_in.html", problem=error.description)
            return page, 429, {"Retry-After": str(error.retry_after)}
        if user is None or user.console == "none":
            problem = _no_role(user) if user else "wrong user name or password"
            return render_template("sign_in.html", problem=problem), 403
        self._end_sign_in()
        session["sign_in"] = token = secrets.token_urlsafe()
        with self._lock:
            self._sign_ins[token] = user, time.monotonic() + SIGN_IN_LASTS
            if len(self._sign_ins) > MAX_SIGN_INS:
                del self._sign_ins[next(iter(self._sign_ins))]
        log.info("%s signed in from %s", user.name, request.remote_addr)
        if request.args.get("undone"):
            flash("Your session had ended, so nothing was done. Please try again.", "warn")
        return onward

    def _sign_out(self) -> ResponseReturnValue:
        self._end_sign_in()
        return redirect(url_for("access.sign_in"), 303)

    def _end_sign_in(self) -> None:
        with self._lock:
            self._sign_ins.pop(session.get("sign_in", ""), None)
        session.clear()


def _to_sign_in() -> ResponseReturnValue:
    """A form is not sent again after the sign-in, so the person is led back to it and told so."""
    back, undone = (own_url(), None) if only_reads() else (came_from(), "yes")
    onward = None if back == front_page() else back
    return redirect(url_for("access.sign_in", next=onward, undone=undone), 303)


def _no_role(user: User) -> str:
    return f"{user.name} may not use the console; that needs console = read or admin"


def _check_host() -> None:
    """Stops DNS rebinding: any site can point its own name at 127.0.0.1 and then read our pages.

    A request with no Host header is not a browser's, and counts as one for the listening address.
    Such a site can also set X-Forwarded-Host, and its browser may be at a trusted proxy's address.
    """
    if not all(is_loopback_url(f"//{host}") for host in host_headers()):
        abort(
            403,
            "with no users set up, the Host header must be localhost or a loopback address; "
            "add a [user:NAME] section to reach the console by another name",
        )
