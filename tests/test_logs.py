import json
import re
import subprocess
import sys

import pytest

from stompbroker.logs import printable

HOSTILE = "a\nb\x1b[2J\u2028é"
FAILURE = f"""
try:
    raise ValueError({HOSTILE!r})
except ValueError:
    log.exception("failed")
"""


def logged(code, **settings):
    """Logging is global to a process, so each test has its own."""
    program = f"""
import logging
from stompbroker.config import LogSettings
from stompbroker.logs import configure
for settings in LogSettings(), LogSettings(**{settings}):
    configure(settings.format, settings.level)
log = logging.getLogger("test")
{code}"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stdout == b""
    return done.stderr.decode().splitlines()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("plain é 日本 \\", "plain é 日本 \\"),
        ("a\r\n\tb\0", r"a\r\n\tb\x00"),
        ("\x1b[2J\x7f\x9b", r"\x1b[2J\x7f\x9b"),
        ("\u202e\u2028\udc80", r"\u202e\u2028\udc80"),
    ],
)
def test_printable_escapes_only_what_a_terminal_would_act_on_or_hide(text, shown):
    assert printable(text) == shown


def test_a_plain_record_is_one_line():
    (line,) = logged(f"log.info('got %s', {HOSTILE!r})")
    time, rest = line.split(" ", 1)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", time)
    assert rest == r"INFO test: got a\nb\x1b[2J\u2028é"


def test_a_plain_traceback_is_indented_so_that_it_cannot_forge_a_record():
    first, *rest = logged(FAILURE)
    assert first.endswith("ERROR test: failed")
    assert rest[0] == "    Traceback (most recent call last):"
    assert all(line.startswith("    ") and line.isprintable() for line in rest)


def test_a_json_record_is_one_line_that_keeps_the_text():
    lines = logged(f"log.warning({HOSTILE!r}){FAILURE}", format="json")
    warning, failure = map(json.loads, lines)
    assert warning.pop("time").endswith("Z")
    assert warning == {"level": "warning", "logger": "test", "message": HOSTILE}
    assert failure["traceback"].endswith(f"ValueError: {HOSTILE}")


def test_records_below_the_level_are_left_out():
    (line,) = logged("log.info('quiet'); log.warning('loud')", level="warning")
    assert line.endswith("loud")


def test_debug_does_not_turn_on_the_logging_of_sql_and_message_bodies():
    code = "logging.getLogger('sqlalchemy.engine').info('INSERT'); log.debug('ours')"
    (line,) = logged(code, level="debug")
    assert line.endswith("ours")
