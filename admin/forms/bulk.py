"""Purges, moves and retries. Each is first counted, and then acts on exactly what was counted."""

import re
from typing import cast

from flask import abort, g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from stompbroker.admin.formats import brief
from stompbroker.admin.forms.blueprint import Outcome, forms, unannounced
from stompbroker.admin.views import ROWS, operations, render
from stompbroker.operations import Conflict, Invalid, NotFound
from stompbroker.operations.inspect.messages import identity, recurs
from stompbroker.operations.snapshots import Action, Confirmation, Job, Selection, State
from stompbroker.operations.wording import counted

# A job that takes more than this many seconds gets a page that shows its progress.
QUICK = 0.5
# A confirmation lists all the ticked messages, and this many of any other choice.
SAMPLE = 5
# A browser restores ticks by their fields' names, so each message has a field of its own.
TICK = "tick."
_BULK = "/queues/<name>/<any(purge, move, retry):action>"
_DONE = {"purge": "Deleted", "move": "Moved", "retry": "Retried"}
_LAPSED = "This confirmation has lapsed, so nothing was done. Choose the messages again."

forms.add_app_template_filter(identity)
forms.add_app_template_test(recurs, "recurring")


def _selection() -> Selection:
    """The form must name its `scope`, so that choosing nothing can never mean everything."""
    scope, selector = request.args.get("scope"), request.args.get("selector", "")
    if (state := request.args.get("state") or None) not in (None, "ready", "delayed"):
        abort(400, "only ready and delayed messages can be chosen")
    if scope == "all":
        return Selection(all=True, state=cast(State | None, state))
    if scope == "matching" and selector.strip():
        return Selection(selector=selector, state=cast(State | None, state))
    fields = request.form.items(multi=True)
    ticks = tuple((name.removeprefix(TICK), key) for name, key in fields if name.startswith(TICK))
    if scope == "ticked" and ticks:
        return Selection(ticks=ticks)
    abort(400, "no messages were chosen; tick at least one, or act on all of them")


def _list_url(name: str) -> str:
    """The list of messages, as it was filtered when they were chosen."""
    selector, state = request.args.get("selector"), request.args.get("state")
    return url_for("pages.messages", name=name, selector=selector, state=state)


@forms.post(f"{_BULK}/count")
def count(name: str, action: str) -> ResponseReturnValue:
    selection = _selection()
    job = operations().prepare(name, selection, g.actor, ROWS if selection.ticks else SAMPLE)
    selector, state = request.args.get("selector"), request.args.get("state")
    onward = url_for(
        ".confirm", name=name, action=action, job=job.id, selector=selector, state=state
    )
    return redirect(onward, 303)


@forms.route(_BULK, methods=["GET", "POST"])
def confirm(name: str, action: str) -> ResponseReturnValue:
    identifier = request.args.get("job", "")
    try:
        found = operations().confirmation(identifier)
        if isinstance(found, Confirmation) and found.count.state == "running":
            operations().job(identifier, QUICK)
            found = operations().confirmation(identifier)
        if (found if isinstance(found, Job) else found.count).queue != name:
            raise NotFound("the count is of another queue")
        if isinstance(found, Confirmation):
            return _ask_or_act(found, name, cast(Action, action))
    except NotFound:
        if request.method != "POST":
            abort(404, _LAPSED)
        return Outcome(_LAPSED, _list_url(name), "warn").show()
    if request.method != "POST":
        return redirect(url_for(".job", identifier=found.id, queue=name), 303)
    return _report(found, name)


def _ask_or_act(found: Confirmation, name: str, action: Action) -> ResponseReturnValue:
    def page(**values: object) -> str:
        shown = {"name": name, "action": action, "back": _list_url(name), **values}
        shown["kept_for"] = retention(name) if action == "purge" else None
        return render("actions/confirm.html", confirmation=found, **shown)

    if request.method != "POST" or found.count.state != "done":
        return page()
    to = request.form.get("to", "") if action == "move" else None
    new = unannounced(to) if to else ()
    if len(new) == 1 and new[0].address.startswith("/queue/"):
        return page(new=new)
    try:
        started = operations().confirm(found.count.id, action, g.actor, to)
    except (Invalid, Conflict) as error:
        # The API calls this field `to`, which the form does not show.
        return page(problem=re.sub("^to ", "the target ", str(error))), error.status
    return _report(started, name)


def _report(started: Job, name: str) -> ResponseReturnValue:
    job = operations().job(started.id, QUICK)
    if job.state != "done":
        return redirect(url_for(".job", identifier=job.id, queue=job.queue), 303)
    whole = standing(job) == "done"
    return Outcome(outcome(job), _list_url(name), "good" if whole else "warn").show()


@forms.app_template_global()
def retention(queue: str) -> object:
    """For how many seconds the queue keeps what is settled, if it exists and does."""
    try:
        return operations().queue(queue).policy["retain"]
    except NotFound:
        return None


@forms.app_template_filter()
def missed(job: Job) -> int:
    """How many of the counted messages a finished job did not find waiting."""
    return max(0, (job.expected or 0) - job.count - job.skipped) if job.state == "done" else 0


@forms.app_template_filter()
def standing(job: Job) -> str:
    """A job's state, where "done" is kept for one that did something and left nothing."""
    if job.state != "done" or job.action == "count":
        return job.state
    if not job.count:
        return "nothing done"
    return "partly done" if job.skipped or missed(job) else "done"


@forms.app_template_filter()
def outcome(job: Job) -> str:
    named = job.count + job.skipped if job.expected is None else job.expected
    amount = counted(named, "message")
    amount = amount if job.count == named else f"{job.count:,} of {amount}"
    where = f" to {brief(job.to)}" if job.to else ""
    sentences = [f"{_DONE.get(job.action, 'Counted')} {amount}{where}."]
    if job.skipped:
        sentences.append(f"{job.skipped:,} stayed, having no queue to go back to.")
    if gone := missed(job):
        sentences.append(f"{gone:,} had been delivered or removed since the count.")
    return " ".join(sentences)


@forms.get("/jobs")
def jobs() -> str:
    return render("actions/jobs.html", jobs=operations().jobs().items)


@forms.get("/jobs/<identifier>")
def job(identifier: str) -> ResponseReturnValue:
    try:
        found = operations().job(identifier)
    except NotFound as error:
        return render("actions/lost_job.html", cause=str(error)), 404
    of_archive = found.action in ("replay", "erase") or found.queue is None
    return render("archive/job.html" if of_archive else "actions/job.html", job=found)
