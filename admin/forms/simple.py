"""The forms that act on a whole queue or connection."""

from flask import g, request, url_for
from flask.typing import ResponseReturnValue

from stompbroker.admin.formats import brief
from stompbroker.admin.forms.blueprint import Outcome, forms
from stompbroker.admin.forms.once import once
from stompbroker.admin.views import operations, render
from stompbroker.operations.wording import counted


@forms.post("/queues/<name>/<any(pause, resume):change>")
def pause(name: str, change: str) -> ResponseReturnValue:
    operations().set_paused(name, change == "pause", g.actor)
    return Outcome(f"{change.title()}d {brief(name)}.", url_for("pages.queue", name=name)).show()


@forms.route("/queues/<name>/delete", methods=["GET", "POST"])
def delete_queue(name: str) -> ResponseReturnValue:
    if request.method != "POST":
        return render("actions/delete_queue.html", queue=operations().queue(name).queue)

    def act() -> Outcome:
        lost = counted(operations().delete_queue(name, g.actor), "message")
        return Outcome(f"Deleted {brief(name)} and its {lost}.", url_for("pages.queues"))

    return once(act)


@forms.route("/connections/<identifier>/disconnect", methods=["GET", "POST"])
def disconnect(identifier: str) -> ResponseReturnValue:
    if request.method != "POST":
        return render("actions/disconnect.html", connection=operations().connection(identifier))

    def act() -> Outcome:
        held = counted(operations().disconnect(identifier, g.actor), "message")
        onward = url_for("pages.connections")
        return Outcome(f"Disconnected {identifier}, which held {held}.", onward)

    return once(act)
