"""The forms that act on a whole queue or connection."""

from flask import g, request, url_for
from flask.typing import ResponseReturnValue

from stompbroker.admin.formats import brief
from stompbroker.admin.forms.blueprint import Outcome, forms, unless_gone
from stompbroker.admin.forms.once import once
from stompbroker.admin.views import operations, render
from stompbroker.operations.wording import counted


@forms.post("/queues/<name>/<any(pause, resume):change>")
def pause(name: str, change: str) -> ResponseReturnValue:
    def act() -> Outcome:
        wanted, onward = change == "pause", url_for("pages.queue", name=name)
        if operations().queue(name).queue.paused == wanted:
            state = "already" if wanted else "not"
            return Outcome(f"Nothing was done: {brief(name)} was {state} paused.", onward, "warn")
        operations().set_paused(name, wanted, g.actor)
        return Outcome(f"{change.title()}d {brief(name)}.", onward)

    return unless_gone(act, "pages.queues").show()


@forms.route("/queues/<name>/delete", methods=["GET", "POST"])
def delete_queue(name: str) -> ResponseReturnValue:
    if request.method != "POST":
        return render("actions/delete_queue.html", queue=operations().queue(name).queue)

    def act() -> Outcome:
        lost, onward = operations().delete_queue(name, g.actor), url_for("pages.queues")
        text = f"Deleted {brief(name)} and its {counted(lost, 'message')}."
        if (more := lost - request.form.get("named", lost, type=int)) > 0:
            return Outcome(f"{text} That is {more:,} more than you were shown.", onward, "warn")
        return Outcome(text, onward)

    return once(lambda: unless_gone(act, "pages.queues"))


@forms.route("/connections/<identifier>/disconnect", methods=["GET", "POST"])
def disconnect(identifier: str) -> ResponseReturnValue:
    if request.method != "POST":
        return render("actions/disconnect.html", connection=operations().connection(identifier))

    def act() -> Outcome:
        held = counted(operations().disconnect(identifier, g.actor), "message")
        onward = url_for("pages.connections")
        return Outcome(f"Disconnected {identifier}, which held {held}.", onward)

    return once(lambda: unless_gone(act, "pages.connections"))
