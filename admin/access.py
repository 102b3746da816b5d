"""Sign-in and roles. Every request passes `Gate.admit` first."""

import logging
import secrets
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from flask import Blueprint, abort, flash, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import TooManyRequests, Unauthorized

from stompbroker.admin.client_certificate import certificate_names
from stompbroker.admin.credentials import Credentials
from stompbroker.admin.probes import PROBES
from stompbroker.admin.proxies import host_headers
from stompbroker.admin.routing import came_from, front_page, local_url, own_url
from stompbroker.config import User, is_loopback_url
from stompbroker.core.errors import Refused
from stompbroker.server.identity import Identities, Proof

log = logging.getLogger("stompbroker.console")

SIGN_IN_LASTS = 12 * 3600
MAX_SIGN_INS = 1000
_OPEN_ENDPOINTS = {"static", "access.sign_in", "access.sign_out"}
_PAGE_ROLES = ("read", "admin")


def is_for_programs() -> bool:
    """Whether this is the API, the metrics or a probe, and not a page."""
    return request.path in ("/api", "/metrics", *PROBES) or request.path.startswith("/api/")


def only_reads() -> bool:
    return request.method in ("GET", "HEAD", "OPTIONS")


class Gate:
    """Sets `g.actor`, `g.may_change` and, with users, `g.user`. Or it turns the request away."""

    def __init__(self, identities: Identities) -> None:
        self._identities = identities
        self._credentials = Credentials(identities)
        self._lock = threading.Lock()
        # The cookie holds only a key to this table, so signing out voids every copy of the cookie.
        self._sign_ins: dict[str, tuple[Proof, float]] = {}
        identities.on_change.append(self._end_revoked)

    @property
    def _users(self) -> Mapping[str, User]:
        return self._identities.users.by_name

    def admit(self) -> ResponseReturnValue | None:
        if request.path in PROBES:
            return None
        if not self._users:
            _check_host()
            g.actor, g.may_change = "local", True
            return None
        if request.endpoint in _OPEN_ENDPOINTS:
            return None
        user = self._api_user() if is_for_programs() else self._page_user()
        if user is None:
            return _to_sign_in()
        g.user, g.actor, g.may_change = user, user.name, user.console == "admin"
        if not (g.may_change or only_reads()):
            abort(403, f"{user.name} may only read; changes need console = admin")
        return None

    def _viewer(self, proof: Proof | None) -> User | None:
        user = self._identities.users.proved_by(proof)
        return user if user and user.console in _PAGE_ROLES else None

    def _signed_in(self) -> User | None:
        proof, until = self._sign_ins.get(session.get("sign_in", ""), (None, 0))
        return self._viewer(proof) if time.monotonic() < until else None

    def _end_revoked(self) -> None:
        """A stolen session must stay dead if its user is later given back what was taken."""
        with self._lock:
            self._sign_ins = {
                token: entry for token, entry in self._sign_ins.items() if self._viewer(entry[0])
            }

    def _page_user(self) -> User | None:
        if user := self._signed_in():
            g.signed_in = True
            return user
        with suppress(Refused):  # Someone whose certificate fits several users can use the form.
            user = self._identities.users.certified(certificate_names())
        return user if user and user.console in _PAGE_ROLES else None

    def _api_user(self) -> User:
        users, given = self._identities.users, request.authorization
        if given is not None and given.type == "basic":
            name, password = given.username or "", given.password or ""
            user = users.certified(certificate_names(), name)
            user = user or users.proved_by(self._verify(name, password))
            cause = "wrong user name or password"
        else:
            # Another site can make a browser send its cookie, so a cookie allows only reading.
            user = self._signed_in() if only_reads() else None
            cause = "sign in with HTTP Basic"
            try:
                user = user or users.certified(certificate_names())
            except Refused as refusal:
                cause = str(refusal)
        if user is None:
            challenge = WWWAuthenticate("basic", {"realm": "stompbroker", "charset": "UTF-8"})
            raise Unauthorized(cause, www_authenticate=challenge)
        scrapes = user.console == "metrics" and request.path == "/metrics"
        if user.console not in _PAGE_ROLES and not scrapes:
            abort(403, _no_role(user))
        return user

    def _verify(self, name: str, password: str) -> Proof | None:
        address = request.remote_addr or "0.0.0.0"
        proof = self._credentials.check(name, password, address)
        if proof is None:
            # An unknown name is not logged: it is often a password typed into the wrong field.
            known = name if name in self._users else "an unknown user"
            log.warning("failed sign-in as %s from %s", known, address)
        return proof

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
            proof = self._verify(request.form.get("name", ""), request.form.get("password", ""))
        except TooManyRequests as error:
            page = render_template("sign_in.html", problem=error.description)
            return page, 429, {"Retry-After": str(error.retry_after)}
        user = self._identities.users.proved_by(proof)
        if proof is None or user is None or user.console not in _PAGE_ROLES:
            problem = _no_role(user) if user else "wrong user name or password"
            return render_template("sign_in.html", problem=problem), 403
        self._end_sign_in()
        session["sign_in"] = token = secrets.token_urlsafe()
        with self._lock:
            self._sign_ins[token] = proof, time.monotonic() + SIGN_IN_LASTS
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
    lack = "may only read /metrics" if user.console == "metrics" else "may not use the console"
    return f"{user.name} {lack}; this page or route needs console = read or admin"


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
