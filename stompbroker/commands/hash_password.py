"""`stompbroker hash-password`. It takes no argument, which `ps` and the history would show."""

import argparse
import getpass
import sys

from stompbroker.commands.common import fail, print_lines
from stompbroker.passwords import hash_password


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Asks twice on a terminal; otherwise reads one line from standard input."


def run(arguments: argparse.Namespace) -> int:
    if sys.stdin is None:
        return fail("cannot read the input: it is closed")
    try:
        if sys.stdin.isatty():
            password = getpass.getpass("Password: ")
            if getpass.getpass("Again: ") != password:
                return fail("the two passwords differ")
        else:
            password = sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
    except EOFError:
        password = ""
    except UnicodeDecodeError:
        return fail("the password is not UTF-8 text")
    if not password:
        return fail("the password is empty")
    if "\0" in password:
        return fail("the password has a NUL character, which STOMP cannot carry")
    print_lines([hash_password(password)])
    return 0
