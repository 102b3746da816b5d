"""The form that caps a queue's prefetch, and can then disconnect the consumer that hoards."""

from contextlib import suppress
from functools import partial

from flask import g, request, url_for
from flask.typing import ResponseReturnValue

from stompbroker.admin.formats import brief
from stompbroker.admin.forms.blueprint import Outcome, forms, unless_gone
from stompbroker.admin.forms.once import once
from stompbroker.admin.views import operations, render
from stompbroker.config.values import max_prefetch
from stompbroker.operations import Conflict, Invalid, NotFound
from stompbroker.operations.actions.limits import checked_cap
from stompbroker.operations.snapshots import ConsumerInfo, PrefetchCap
from stompbroker.operations.wording import counted

MOST_ASKED = 1000
MOST_OTHERS = 100


@forms.route("/queues/<name>/limit", methods=["GET", "POST"])
def limit(name: str) -> ResponseReturnValue:
    problem, status = None, 200
    if request.method == "POST":
        try:
            act = partial(_limit, name, _typed_cap(), request.args.get("consumer"))
            return once(lambda: unless_gone(act, "pages.queues"))
        except (Invalid, Conflict) as error:
            problem, status = str(error), error.status
    queue, hoarder = operations().queue(name).queue, _find(request.args.get("consumer"))
    others = _also_hoarded(hoarder, name) if hoarder else []
    shown = {"queue": queue, "hoarder": hoarder, "others": others, "problem": problem}
    return render("actions/limit.html", **shown), status


def _also_hoarded(hoarder: ConsumerInfo, name: str) -> list[str]:
    """A wildcard's consumer would come back and hoard in every queue that is not capped."""
    held = operations().held(hoarder.id, limit=MOST_ASKED).items
    return sorted({each.queue for each in held if each.queue} - {name})[:MOST_OTHERS]


def _typed_cap() -> PrefetchCap:
    if "remove" in request.form:
        return None
    try:
        return checked_cap(max_prefetch(request.form.get("max_prefetch", "").strip()))
    except ValueError:
        raise Invalid("the limit must be a whole number of at least 1, or auto") from None


def _find(consumer: str | None) -> ConsumerInfo | None:
    with suppress(NotFound):
        return operations().consumer(consumer) if consumer else None
    return None


def _limit(name: str, cap: PrefetchCap, consumer: str | None) -> Outcome:
    """The cap comes first, or the hoarder could reconnect and take its messages back."""
    operations().limit(name, cap, g.actor)
    onward = url_for("pages.queue", name=name)
    if cap is None:
        return Outcome(f"{brief(name)} follows its policy for max_prefetch again.", onward)
    others = 0
    for other in request.form.getlist("other")[:MOST_OTHERS]:
        # A queue that has been deleted meanwhile needs no cap.
        with suppress(NotFound):
            operations().limit(other, cap, g.actor)
            others += 1
    also = f" and {counted(others, 'other queue')}" if others else ""
    capped = f"Capped the prefetch of {brief(name)}{also} at {cap}."
    if not consumer:
        return Outcome(capped, onward)
    with suppress(NotFound):
        connection = operations().consumer(consumer).connection
        held = counted(operations().disconnect(connection, g.actor), "message")
        return Outcome(f"{capped} Disconnected {connection}, which held {held}.", onward)
    gone = f"Consumer {brief(consumer)} had already left, so nobody was disconnected."
    return Outcome(f"{capped} {gone}", onward, "warn")
