"""What several commands share."""

import argparse
import sys
from pathlib import Path

from stompbroker.logs import printable


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="the settings file (default: built-in settings)"
    )


def fail(message: str) -> int:
    """Report why a command cannot go on, and return its exit status."""
    print(f"stompbroker: {printable(message)}", file=sys.stderr)
    return 1
