"""A form that is sent twice acts once, and both requests get the same answer."""

import hashlib
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future

from flask import current_app, g, request
from flask.blueprints import BlueprintSetupState
from flask.typing import ResponseReturnValue

from stompbroker.admin.forms.blueprint import Outcome, forms

REMEMBERED = 1000


class _Submissions:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outcomes: dict[bytes, Future[Outcome]] = {}

    def run(self, digest: bytes, act: Callable[[], Outcome]) -> Outcome:
        mine: Future[Outcome] = Future()
        with self._lock:
            first = self._outcomes.setdefault(digest, mine)
            if len(self._outcomes) > REMEMBERED:
                del self._outcomes[next(iter(self._outcomes))]
        if first is not mine:
            outcome = first.result()
            return outcome._replace(text=f"{outcome.text} The form came twice, and acted once.")
        try:
            mine.set_result(act())
        except Exception as error:
            # What was refused may be tried again.
            with self._lock:
                self._outcomes.pop(digest, None)
            mine.set_exception(error)
        return mine.result()


@forms.record_once
def _set_up(state: BlueprintSetupState) -> None:
    state.app.extensions["submissions"] = _Submissions()


@forms.app_template_global()
def form_id() -> str:
    """The value of a form's `once` field, which is new each time that the form is shown."""
    return secrets.token_urlsafe(12)


def once(act: Callable[[], Outcome]) -> ResponseReturnValue:
    """A form that was edited and sent again is another form."""
    if "once" not in request.form:
        return act().show()
    fields = [pair for pair in request.form.items(multi=True) if pair[0] != "csrf_token"]
    digest = hashlib.sha256(ascii((g.actor, request.path, fields)).encode()).digest()
    submissions: _Submissions = current_app.extensions["submissions"]
    return submissions.run(digest, act).show()
