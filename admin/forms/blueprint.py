"""What the forms share: their blueprint, and how an action tells what it did."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from flask import Blueprint, flash, get_flashed_messages, redirect, request, url_for
from flask.typing import ResponseReturnValue

from stompbroker.admin.views import operations
from stompbroker.operations import NotFound
from stompbroker.operations.snapshots import NewAddress

forms = Blueprint("forms", __name__)


class Outcome(NamedTuple):
    text: str
    url: str
    tone: Literal["good", "warn"] = "good"

    def show(self) -> ResponseReturnValue:
        # This drops what was never shown, such as the answer to the first of two clicks.
        get_flashed_messages()
        flash(self.text, self.tone)
        return redirect(self.url, 303)


def unless_gone(act: Callable[[], Outcome], listing: str) -> Outcome:
    """A form may outlive its subject. It then leads to the list that the subject was in."""
    try:
        return act()
    except NotFound as error:
        return Outcome(f"Nothing was done: {error}.", url_for(listing), "warn")


def unannounced(target: str) -> tuple[NewAddress, ...]:
    """What this target would make, unless the form that was sent had called all of it new."""
    new = operations().new_addresses(target)
    return () if {each.address for each in new} <= set(request.form.getlist("new")) else new
