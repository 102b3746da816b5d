"""The list of schedules, and the form that cancels one."""

from flask import g, request, url_for
from flask.typing import ResponseReturnValue

from stompbroker.admin.formats import brief, span
from stompbroker.admin.forms.blueprint import Outcome, forms
from stompbroker.admin.forms.once import once
from stompbroker.admin.views import operations, paging, render
from stompbroker.operations import NotFound
from stompbroker.operations.snapshots import ScheduleInfo
from stompbroker.operations.wording import counted


@forms.get("/schedules")
def schedules() -> str:
    destination = request.args.get("destination") or None
    page = operations().schedules(destination=destination, **paging())
    return render("actions/schedules.html", page=page, destination=destination)


@forms.route("/schedules/<identifier>/cancel", methods=["GET", "POST"])
def cancel_schedule(identifier: str) -> ResponseReturnValue:
    if request.method != "POST":
        queue, key = request.args.get("queue", ""), request.args.get("key")
        found = operations().schedule(identifier, queue, key)
        return render("actions/cancel_schedule.html", schedule=found)

    def act() -> Outcome:
        onward = url_for(".schedules")
        try:
            ended = operations().cancel_schedule(identifier, g.actor)
        except NotFound:
            text = f"Nothing was cancelled: schedule {brief(identifier)} had already ended."
            return Outcome(text, onward, "warn")
        return Outcome(f"Cancelled schedule {ended.id} for {brief(ended.destination)}.", onward)

    return once(act)


@forms.app_template_filter()
def rule(schedule: ScheduleInfo) -> str:
    """In words, all of the rule but its cron expression."""
    words = [f"{span(schedule.delay)} after each match"] if schedule.cron and schedule.delay else []
    apart = f"{span(schedule.period)} apart" if schedule.period else "at once"
    if schedule.repeat < 0:
        words.append(f"every {span(schedule.period)}, for ever")
    elif schedule.repeat:
        words.append(f"{counted(schedule.repeat + 1, 'time')}, {apart}")
    return "; ".join(words) or ("" if schedule.cron else "once")
