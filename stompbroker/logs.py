"""Logging to stderr. Text from a client can neither forge a record nor drive a terminal."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

# Their info level is a line for every statement or migration check.
_TALKATIVE_LIBRARIES = ("alembic", "sqlalchemy")

# The virtual host whose work is being done, unless that is the default one.
HOST: ContextVar[str] = ContextVar("host", default="")


def printable(text: str) -> str:
    """`text` with line breaks, control codes and invisible characters written as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def configure(format_name: str, level_name: str) -> None:
    """Send the process's log records to stderr, in place of any handlers set up before."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if format_name == "json" else _PlainFormatter())
    level = logging.getLevelNamesMapping()[level_name.upper()]
    logging.basicConfig(handlers=[handler], level=level, force=True)
    logging.captureWarnings(True)
    for name in _TALKATIVE_LIBRARIES:
        logging.getLogger(name).setLevel(max(level, logging.WARNING))


class _Formatter(logging.Formatter):
    def fields(self, record: logging.LogRecord) -> dict[str, str]:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if host := getattr(record, "host", "") or HOST.get():
            fields["host"] = host
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        elif record.stack_info:
            fields["traceback"] = record.stack_info
        return fields


class _JsonFormatter(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))


class _PlainFormatter(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        source = f"{record.name} [{fields['host']}]" if "host" in fields else record.name
        lines = [f"{fields['time']} {record.levelname} {source}: {fields['message']}"]
        if "traceback" in fields:
            # Indented, so that only a record starts at the margin, whatever an exception says.
            lines += [f"    {line}" for line in fields["traceback"].split("\n")]
        return "\n".join(map(printable, lines))
