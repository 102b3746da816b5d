"""The form that sends a message."""

from flask import g, request, url_for
from flask.typing import ResponseReturnValue

from stompbroker.admin.formats import brief
from stompbroker.admin.forms.blueprint import Outcome, forms, unannounced
from stompbroker.admin.forms.once import once
from stompbroker.admin.views import operations, render
from stompbroker.operations import Conflict, Invalid

_PAGE = "actions/send.html"


@forms.route("/send", methods=["GET", "POST"])
def send() -> ResponseReturnValue:
    if request.method != "POST":
        return render(_PAGE, typed=request.args)
    typed = request.form
    destination = typed.get("destination", "")

    def act() -> Outcome:
        # A browser sends each line break of a text area as CR LF.
        body = typed.get("body", "").replace("\r\n", "\n").encode()
        message_id = operations().send(destination, headers, body, g.actor)
        onward = url_for(".send", destination=destination)
        if message_id is None:
            text = (
                f"Nothing was added: {brief(destination)} has this dedup id or unique key already."
            )
            return Outcome(text, onward, "warn")
        return Outcome(f"Sent {message_id} to {brief(destination)}.", onward)

    try:
        headers = _headers(typed.get("headers", ""))
        if new := unannounced(destination):
            return render(_PAGE, typed=typed, new=new)
        return once(act)
    except (Invalid, Conflict) as error:
        return render(_PAGE, typed=typed, problem=str(error)), error.status


def _headers(text: str) -> dict[str, str]:
    headers: dict[str, str] = {}
    for number, line in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
        name, colon, value = (part.strip() for part in line.partition(":"))
        if name and colon:
            headers.setdefault(name, value)
        elif line.strip():
            raise Invalid(f"line {number} of the headers is not NAME:VALUE: {brief(line)}")
    return headers
