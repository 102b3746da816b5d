"""The `stompbroker` command for a child process that must not outlive its parent.

Standard input is a pipe that only the parent can write to. It ends however the parent does, even
by `kill -9`.
"""

import os
import signal
import sys
import threading

from stompbroker.cli import main


def _stop_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, name="tether", daemon=True).start()
    sys.exit(main())
