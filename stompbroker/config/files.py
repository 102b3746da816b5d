"""Reading the files that settings come from, and finding those that `include` names."""

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from stompbroker.config import ini

_LARGEST_FILE = 16 * 1024 * 1024


def read_text(path: Path) -> str:
    """Raises ValueError with the cause."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ValueError(error.strerror) from None
    if len(data) > _LARGEST_FILE:
        raise ValueError("too large to be a settings file")
    return ini.decode(data)


def included(patterns: Iterable[Path], folder: Path, main: Path | None) -> Iterator[Path]:
    """Each file once, and never the main one. Raises ValueError for a folder that cannot be listed.

    Were that passed over, a reload would drop all the users that the folder holds.
    """
    seen = {os.path.realpath(main)} if main else set()
    for pattern in patterns:
        for path in _matches(folder / pattern):
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                yield path


def _matches(pattern: Path) -> list[Path]:
    if not any(sign in pattern.name for sign in "*?"):
        if os.path.isdir(pattern):
            raise ValueError(f"{pattern} is a folder; name its files, as in {pattern / '*.ini'}")
        return [pattern]
    try:
        paths = sorted(pattern.parent.iterdir())
    except OSError as error:
        misplaced = "; only a file's name may have a wildcard" if "*" in str(pattern.parent) else ""
        raise ValueError(f"cannot list {pattern.parent}: {error.strerror}{misplaced}") from None
    # Editors, macOS and Kubernetes leave hidden files beside the real ones.
    return [
        path
        for path in paths
        if fnmatchcase(path.name, pattern.name) and path.name[0] != "." and not os.path.isdir(path)
    ]
