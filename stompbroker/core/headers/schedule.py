"""ActiveMQ's `AMQ_SCHEDULED_*` headers. Times are epoch milliseconds.

A scheduled message is one delayed row that keeps these headers. Each time it comes due, a copy
without them is delivered, and the row is written anew for the next time, if there is one.

With CRON it fires at every match, for ever; DELAY puts off each match, and PERIOD and REPEAT
repeat it. Without, it fires at TIME or after DELAY, and then REPEAT more times, PERIOD apart.
"""

from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.values import milliseconds, whole_number, without_null

DELAY, TIME, PERIOD, REPEAT, CRON = (
    f"AMQ_SCHEDULED_{name}" for name in ("DELAY", "TIME", "PERIOD", "REPEAT", "CRON")
)
# The broker sets these two. They count all firings, and the repeats since CRON last matched.
FIRED, REPEATED = "AMQ_SCHEDULED_FIRED", "AMQ_SCHEDULED_REPEATED"
HEADERS = (DELAY, TIME, PERIOD, REPEAT, CRON, FIRED, REPEATED)

FAR_FUTURE = 2**47  # about 4,000 years; sums of these stay within the store's columns
_FOR_EVER = -1
# With no PERIOD between them, repeats are copies made as fast as the store can take them.
_MOST_REPEATS_AT_ONCE = 1000


def check(headers: dict[str, str]) -> bool:
    """Whether a SEND asks for scheduling. Its numbers are rewritten as plain integers."""
    if not is_scheduled(headers):
        return False
    headers.pop(FIRED, None)
    headers.pop(REPEATED, None)
    for name in (DELAY, TIME, PERIOD, REPEAT, CRON):
        if name in headers and not without_null(headers[name]):
            del headers[name]
    for name in (DELAY, TIME):
        if name in headers:
            # A delay that was computed as "due minus now" is negative once the time has passed.
            headers[name] = str(max(0, milliseconds(name, headers[name], most=FAR_FUTURE)))
    if PERIOD in headers:
        headers[PERIOD] = str(milliseconds(PERIOD, headers[PERIOD], 0, FAR_FUTURE))
    if REPEAT in headers:
        headers[REPEAT] = str(whole_number(REPEAT, headers[REPEAT], _FOR_EVER, FAR_FUTURE))
    repeat = _number(headers, REPEAT)
    if not _number(headers, PERIOD) and not 0 <= repeat <= _MOST_REPEATS_AT_ONCE:
        raise Refused(f"{REPEAT} of {repeat} needs an {PERIOD}")
    if CRON in headers:
        _next_match(headers[CRON], 0)
    return is_scheduled(headers)


def is_scheduled(headers: dict[str, str]) -> bool:
    return not headers.keys().isdisjoint(HEADERS)


def first_due(headers: dict[str, str], now: int) -> int:
    start = max(now, _number(headers, TIME))
    if CRON in headers:
        start = _next_match(headers[CRON], start)
    return start + _number(headers, DELAY)


def follows_wall_clock(headers: dict[str, str], now: int) -> bool:
    """Whether the next firing is at a point in time, rather than at the end of an interval."""
    if _number(headers, REPEATED):
        return False
    return CRON in headers or _number(headers, TIME) > now


def firing(headers: dict[str, str], enqueued: int, now: int) -> dict[str, str | None]:
    """The header changes for the copy that is delivered. Its lifetime starts now."""
    job, fired, expires = headers["message-id"], _number(headers, FIRED), int(headers["expires"])
    return {
        **dict.fromkeys(HEADERS),
        "message-id": f"{job}-{fired}" if fired else job,
        "scheduledJobId": job,
        "timestamp": str(now),
        "expires": str(max(1, expires + now - enqueued) if expires else 0),
    }


def following(headers: dict[str, str], due: int, now: int) -> tuple[dict[str, str], int] | None:
    """The header changes and the time for the next firing, if there is one."""
    repeat, repeated = _number(headers, REPEAT), _number(headers, REPEATED)
    changes = {FIRED: str(_number(headers, FIRED) + 1)}
    if repeat == _FOR_EVER or repeated < repeat:
        period = _number(headers, PERIOD)
        # Times missed while the broker was down are put off, not fired in a burst.
        again = due + period if due + period > now else now + period
        return {**changes, REPEATED: str(repeated + 1)}, again
    if CRON not in headers:
        return None
    delay = _number(headers, DELAY)
    try:
        return {**changes, REPEATED: "0"}, _next_match(headers[CRON], now - delay) + delay
    except Refused:
        return None


def _number(headers: dict[str, str], name: str) -> int:
    return int(headers.get(name, 0))


def _next_match(expression: str, after: int) -> int:
    """The expression is read in UTC, so that brokers which share a store agree."""
    # Quartz writes "?" for a field that may have any value.
    fields = ["*" if field == "?" else field for field in expression.split()]
    try:
        if len(fields) != 5:
            raise CronSimError("it needs five fields")
        moment = next(CronSim(" ".join(fields), datetime.fromtimestamp(after / 1000, UTC)))
    except (CronSimError, ValueError, OverflowError) as error:
        raise Refused(f"{CRON} {quoted(expression)} is not valid: {error}") from None
    except StopIteration:
        raise Refused(f"{CRON} {quoted(expression)} never matches") from None
    return int(moment.timestamp() * 1000)
