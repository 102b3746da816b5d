"""The pages that change something. A bulk action first shows how many messages it will touch."""

import hmac
from dataclasses import replace
from typing import Any, cast

from flask import Blueprint, abort, current_app, flash, g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from stompbroker.admin.formats import brief
from stompbroker.admin.views import operations, render
from stompbroker.operations import Conflict, Invalid
from stompbroker.operations.snapshots import Action, Job, Selection
from stompbroker.operations.wording import counted

forms = Blueprint("forms", __name__)

# A job that takes more than this many seconds gets a page that shows its progress.
QUICK = 0.5
_BULK = "/queues/<name>/<any(purge, move, retry):action>"
_DONE = {"purge": "Deleted", "move": "Moved", "retry": "Retried"}


def _redirect_to(endpoint: str, **values: Any) -> ResponseReturnValue:
    return redirect(url_for(endpoint, **values), 303)


@forms.route("/send", methods=["GET", "POST"])
def send() -> ResponseReturnValue:
    if request.method != "POST":
        return render("actions/send.html", typed=request.args)
    typed = request.form
    try:
        headers = _headers(typed.get("headers", ""))
        # A browser sends each line break of a text area as CR LF.
        body = typed.get("body", "").replace("\r\n", "\n").encode()
        destination = typed.get("destination", "")
        message_id = operations().send(destination, headers, body, g.actor)
    except (Invalid, Conflict) as error:
        return render("actions/send.html", typed=typed, problem=str(error)), error.status
    flash(f"Sent {message_id} to {brief(destination)}.")
    return _redirect_to(".send", destination=destination)


def _headers(text: str) -> dict[str, str]:
    headers: dict[str, str] = {}
    for number, line in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
        name, colon, value = (part.strip() for part in line.partition(":"))
        if name and colon:
            headers.setdefault(name, value)
        elif line.strip():
            raise Invalid(f"line {number} of the headers is not NAME:VALUE: {brief(line)}")
    return headers


@forms.post("/queues/<name>/<any(pause, resume):change>")
def pause(name: str, change: str) -> ResponseReturnValue:
    operations().set_paused(name, change == "pause", g.actor)
    flash(f"{change.title()}d {brief(name)}.")
    return _redirect_to("pages.queue", name=name)


@forms.route("/queues/<name>/delete", methods=["GET", "POST"])
def delete_queue(name: str) -> ResponseReturnValue:
    if request.method != "POST":
        return render("actions/delete_queue.html", queue=operations().queue(name).queue)
    lost = operations().delete_queue(name, g.actor)
    flash(f"Deleted {brief(name)} and its {counted(lost, 'message')}.")
    return _redirect_to("pages.queues")


@forms.route("/connections/<identifier>/disconnect", methods=["GET", "POST"])
def disconnect(identifier: str) -> ResponseReturnValue:
    if request.method != "POST":
        return render("actions/disconnect.html", connection=operations().connection(identifier))
    held = operations().disconnect(identifier, g.actor)
    flash(f"Disconnected {identifier}, which held {counted(held, 'message')}.")
    return _redirect_to("pages.connections")


def _selection() -> Selection:
    """The form must name its `scope`, so that choosing nothing can never mean everything."""
    given = request.args
    if given.get("scope") == "all":
        return Selection(all=True)
    if given.get("scope") == "matching" and given.get("selector", "").strip():
        return Selection(selector=given["selector"])
    if given.get("scope") == "ticked" and (keys := request.values.getlist("key")):
        return Selection(keys=tuple(keys))
    abort(400, "no messages were chosen; tick at least one, or act on all of them")


def _signature(job_id: str, queue: str, selection: Selection) -> str:
    """Signs a count with its selection, so no link can show one count and act on other messages."""
    facts = ascii((job_id, queue, selection)).encode()
    return hmac.digest(current_app.config["SECRET_KEY"], facts, "sha256").hex()[:32]


@forms.post(f"{_BULK}/count")
def count(name: str, action: str) -> ResponseReturnValue:
    selection = _selection()
    job = operations().start("count", name, selection, g.actor)
    chosen = {"scope": request.args["scope"], "selector": selection.selector, "key": selection.keys}
    seal = _signature(job.id, name, selection)
    return _redirect_to(".confirm", name=name, action=action, job=job.id, seal=seal, **chosen)


@forms.route(_BULK, methods=["GET", "POST"])
def confirm(name: str, action: str) -> ResponseReturnValue:
    """The action covers what was counted, and nothing that has arrived since."""
    selection, job_id = _selection(), request.args.get("job", "")
    given = request.args.get("seal", "").encode()
    if not hmac.compare_digest(given, _signature(job_id, name, selection).encode()):
        abort(400, "these messages have not been counted; choose them again")
    counting = operations().job(job_id, QUICK)
    shown = {"name": name, "action": action, "counting": counting, "selection": selection}
    if request.method != "POST" or counting.state != "done":
        return render("actions/confirm.html", **shown)
    to = request.form.get("to", "") if action == "move" else None
    selection = replace(selection, as_of=counting.as_of)
    try:
        started = operations().start(cast(Action, action), name, selection, g.actor, to)
    except (Invalid, Conflict) as error:
        return render("actions/confirm.html", problem=str(error), **shown), error.status
    ended = operations().job(started.id, QUICK)
    if ended.state != "done" or ended.skipped:
        return _redirect_to(".job", identifier=ended.id)
    flash(outcome(ended))
    return _redirect_to("pages.messages", name=name)


@forms.app_template_filter()
def outcome(job: Job) -> str:
    where = f" to {brief(job.to)}" if job.to else ""
    return f"{_DONE.get(job.action, 'Counted')} {counted(job.count, 'message')}{where}."


@forms.get("/jobs")
def jobs() -> str:
    return render("actions/jobs.html", jobs=operations().jobs())


@forms.get("/jobs/<identifier>")
def job(identifier: str) -> str:
    return render("actions/job.html", job=operations().job(identifier))
