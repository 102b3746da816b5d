"""The console's session cookie."""

from typing import Any

from flask import Flask, request
from flask.sessions import SecureCookieSessionInterface
from itsdangerous import URLSafeTimedSerializer


class _AgelessSerializer(URLSafeTimedSerializer):
    def loads(self, s: str | bytes, *args: Any, **options: Any) -> Any:
        return super().loads(s, max_age=None)


class SessionCookies(SecureCookieSessionInterface):
    """Flask refuses a cookie that is dated in the future, as it is after the clock steps back.

    So the date is ignored here. `Gate` ends a sign-in by the monotonic clock.
    """

    def get_signing_serializer(self, app: Flask) -> URLSafeTimedSerializer:
        return _AgelessSerializer(app.config["SECRET_KEY"], self.salt, self.serializer)

    def get_cookie_path(self, app: Flask) -> str:
        """Behind a proxy, other applications share the host and must not be sent the cookie."""
        return request.script_root or "/"

    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure
