"""Replays and erasures. Each is first counted, and then acts once, on what was counted."""

from flask import abort, g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from stompbroker.admin.archive.pages import archive_pages, filter_in_form, search_url
from stompbroker.admin.formats import brief
from stompbroker.admin.forms.blueprint import Outcome, unannounced
from stompbroker.admin.forms.bulk import QUICK, SAMPLE, TICK, missed, standing
from stompbroker.admin.views import ROWS, operations, render
from stompbroker.operations import Conflict, Invalid, NotFound
from stompbroker.operations.archive.jobs import Change
from stompbroker.operations.archive.snapshots import ArchiveCount, ArchiveSelection, Filter
from stompbroker.operations.snapshots import Job
from stompbroker.operations.wording import counted

_CHANGE = "/archive/<any(replay, erase):change>"
_LAPSED = "This confirmation has lapsed, so nothing was done. Choose the messages again."


def _selection() -> ArchiveSelection:
    """The form must name its `scope`, so that choosing nothing can never mean everything."""
    scope = request.args.get("scope")
    if scope == "matching":
        wanted = filter_in_form()
        return ArchiveSelection(wanted, all=not wanted.selector)
    ticks = tuple(key for name, key in request.form.items(multi=True) if name.startswith(TICK))
    if scope == "ticked" and ticks:
        return ArchiveSelection(Filter(), keys=ticks)
    abort(400, "no messages were chosen; tick at least one, or act on all that match")


@archive_pages.post(f"{_CHANGE}/count")
def count(change: Change) -> ResponseReturnValue:
    selection = _selection()
    job = operations().count_archived(selection, g.actor, ROWS if selection.keys else SAMPLE)
    return redirect(search_url(".confirm", change=change, job=job.id), 303)


@archive_pages.route(_CHANGE, methods=["GET", "POST"])
def confirm(change: Change) -> ResponseReturnValue:
    identifier = request.args.get("job", "")
    try:
        found = operations().archived_confirmation(identifier, change)
        if isinstance(found, ArchiveCount) and found.count.state == "running":
            operations().job(identifier, QUICK)
            found = operations().archived_confirmation(identifier, change)
        if isinstance(found, ArchiveCount):
            return _ask_or_act(found, change)
    except NotFound:
        if request.method != "POST":
            abort(404, _LAPSED)
        return Outcome(_LAPSED, search_url(), "warn").show()
    return _report(found) if request.method == "POST" else _to_job(found)


def _ask_or_act(found: ArchiveCount, change: Change) -> ResponseReturnValue:
    def page(**values: object) -> str:
        return render("archive/confirm.html", found=found, change=change, **values)

    if request.method != "POST" or found.count.state != "done":
        return page()
    to = request.form.get("to", "") if change == "replay" else ""
    new = unannounced(to) if to.strip() else ()
    if len(new) == 1 and new[0].address.startswith("/queue/"):
        return page(new=new)
    try:
        target = to if to.strip() else None
        started = operations().confirm_archived(found.count.id, change, g.actor, target)
    except (Invalid, Conflict) as error:
        return page(problem=str(error)), error.status
    return _report(started)


def _report(job: Job) -> ResponseReturnValue:
    if job.state == "running":
        job = operations().job(job.id, QUICK)
    if job.state != "done":
        return _to_job(job)
    whole = standing(job) == "done"
    return Outcome(archive_outcome(job), search_url(), "good" if whole else "warn").show()


def _to_job(job: Job) -> ResponseReturnValue:
    return redirect(url_for("forms.job", identifier=job.id), 303)


@archive_pages.app_template_filter()
def archive_outcome(job: Job) -> str:
    named = job.count + job.skipped if job.expected is None else job.expected
    amount = counted(max(named, job.count), "message")
    amount = amount if job.count >= named else f"{job.count:,} of {amount}"
    where = f" to {brief(job.to)}" if job.to else ""
    sentences = [f"{'Replayed' if job.action == 'replay' else 'Erased'} {amount}{where}."]
    if job.skipped:
        sentences.append(f"{job.skipped:,} had no queue to go back to.")
    if gone := missed(job):
        sentences.append(f"{gone:,} had left the archive since the count.")
    return " ".join(sentences)
