"""Compiles the templates before anyone asks, since that takes longer than rendering a page."""

import threading
import time

from jinja2 import Environment

PAUSE = 0.1
# The broker is busy if it uses this share of a core. A template then waits this many pauses.
BUSY = 0.5
MOST_PAUSES = 10


def compile_ahead(templates: Environment) -> threading.Thread:
    """It takes most of a second in all, which must not delay the start or slow the clients."""
    thread = threading.Thread(target=_compile, args=[templates], name="templates", daemon=True)
    thread.start()
    return thread


def _compile(templates: Environment) -> None:
    # The first screen, and what all pages share, are outside the folders.
    for name in sorted(templates.list_templates(["html"]), key=lambda name: "/" in name):
        _give_way()
        templates.get_template(name)


def _give_way() -> None:
    for _ in range(MOST_PAUSES):
        before = time.process_time()
        threading.Event().wait(PAUSE)
        if time.process_time() - before < BUSY * PAUSE:
            return
