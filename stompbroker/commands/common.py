"""What several commands share."""

import argparse
import getpass
import math
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stompbroker.logs import printable

# The passcode is not a flag, since other users can read a command line.
PASSCODE_VARIABLE = "STOMP_PASSCODE"
# A shell gives this status to a command that SIGPIPE has ended. Windows has no such signal.
_BROKEN_PIPE = 141


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="the settings file (default: built-in settings)"
    )


def fail(message: str) -> int:
    """Report why a command cannot go on, and return its exit status."""
    if sys.stderr is not None:  # Or `print` would put it among the results.
        print(f"stompbroker: {printable(message)}", file=sys.stderr)
    return 1


def positive_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of seconds, not {text!r}")


def ask_passcode(flag: str, variable: str = PASSCODE_VARIABLE, prompt: str = "Password") -> str:
    """Reads the environment, or prompts. Raises `ValueError` if there is no terminal."""
    if variable in os.environ:
        return os.environ[variable]
    if sys.stdin and sys.stdin.isatty():
        with suppress(EOFError):
            return getpass.getpass(f"{prompt}: ")
    raise ValueError(f"{flag} needs the password in ${variable}")


def print_lines(lines: Iterable[str]) -> None:
    """Prints untrusted text, escaping control characters and what the terminal cannot encode."""
    encoding = sys.stdout.encoding if sys.stdout else "utf-8"
    write_line("\n".join(map(printable, lines)).encode(encoding, "backslashreplace"))


def write_line(data: bytes) -> None:
    write(data, b"\n")


def write(*parts: bytes) -> None:
    """Returns once the bytes have left this process. If it cannot, the command ends."""
    if sys.stdout is None:
        sys.exit(fail("cannot write the output: it is closed"))
    try:
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
    except BaseException as error:
        # Output now goes to /dev/null, or Python would retry the write at exit and fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(_BROKEN_PIPE)
        if isinstance(error, OSError):
            sys.exit(fail(f"cannot write the output: {error.strerror}"))
        raise
