"""Which modules mypyc compiles, and whether their extensions may run.

`setup.py` reads this file too, so it imports nothing from the package.
"""

import sys
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from pathlib import Path
from zlib import crc32

HOT_PATH = (
    "core/**/*.py",
    "selector/compiled.py",
    "selector/terms.py",
    "server/buffer_limit.py",
    "server/heartbeat.py",
    "server/outbox.py",
    "server/session.py",
    "wire/*.py",
)
# This file holds the fingerprint of the source from which the extensions beside it were made.
STAMP = "extensions.stamp"
# An extension also depends on the types and constants of the modules that it imports.
_FINGERPRINTED = ("config", "core", "selector", "server", "store", "wire")


def hot_modules(package: Path) -> list[Path]:
    found = (path for pattern in HOT_PATH for path in package.glob(pattern))
    return sorted(path for path in found if path.name != "__init__.py")


def fingerprint(package: Path) -> str:
    checksum = crc32(repr(HOT_PATH).encode())
    for folder in _FINGERPRINTED:
        for path in sorted((package / folder).rglob("*.py")):
            checksum = crc32(path.read_bytes(), checksum)
    return f"{checksum:08x}{EXTENSION_SUFFIXES[0]}"


def are_current(package: Path) -> bool:
    stamp = package / STAMP
    return stamp.exists() and stamp.read_text() == fingerprint(package)


def choose_build(package: Path) -> str:
    """Names the build that will run. Call it before any hot module is imported."""
    if are_current(package):
        return "compiled"
    if not any(package.glob("*.so")):
        return "pure Python"

    # Python would prefer a stale extension to the source beside it.
    def find_only_source(folder: str) -> FileFinder:
        if not Path(folder).is_relative_to(package):
            raise ImportError(folder)
        return FileFinder(folder, (SourceFileLoader, SOURCE_SUFFIXES))

    sys.path_hooks.insert(0, find_only_source)
    return "pure Python, since the source has changed"


BUILD = choose_build(Path(__file__).parent)
