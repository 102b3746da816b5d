"""A broker in a child process, for `testing`, the project's own tests and the benchmarks."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

_BROKER_LISTEN = "STOMPBROKER_BROKER_LISTEN"
_ADMIN_LISTEN = "STOMPBROKER_ADMIN_LISTEN"
_POLL_INTERVAL = 0.01


class BrokerProcess:
    """`stompbroker serve` in `folder`, on free loopback ports that it keeps over a restart.

    `settings` is ini text. The two `listen` keys are set through the environment and so win over
    it; `environment` wins over both. `wrapper` goes before the command, as strace would.
    `python` is the interpreter, which may have another version of the broker installed.
    """

    def __init__(
        self,
        folder: Path,
        settings: str = "",
        *,
        environment: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
        python: str | Path = sys.executable,
    ) -> None:
        self.folder = folder.absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file = self.folder / "stompbroker.ini"
        self.config_file.write_text(settings, encoding="utf-8")
        self.log_file = self.folder / "stompbroker.log"
        self.banner: dict[str, str] = {}
        self.environment = {
            _BROKER_LISTEN: "127.0.0.1:0",
            _ADMIN_LISTEN: "127.0.0.1:0",
            **(environment or {}),
        }
        self._banner_file = self.folder / "stompbroker.out"
        self._wrapper = wrapper
        self._python = str(python)
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def address(self) -> str:
        """The STOMP listener, as `host:port`."""
        return self.banner["stomp"]

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])

    @property
    def console_url(self) -> str:
        return self.banner["console"]

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def _child(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise RuntimeError("the broker has not been started")
        return self._process

    def log(self) -> str:
        """What every run in this folder has written to stderr."""
        return self.log_file.read_text(encoding="utf-8", errors="replace")

    def start(self, *, wait: bool = True) -> Self:
        """Without `wait`, as for a standby, call `wait_until_ready` later."""
        if self.running:
            raise RuntimeError("the broker is already running")
        # The caller's own settings must not point a throw-away broker at a real store.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("STOMPBROKER_")}
        program = [self._python, "-m", "stompbroker._tethered"]
        command = [*program, "serve", "--config", str(self.config_file)]
        self._close_tether()
        with self._banner_file.open("wb") as banner, self.log_file.open("ab") as log:
            self._process = subprocess.Popen(
                [*self._wrapper, *command],
                cwd=self.folder,
                env={**inherited, "PYTHONUNBUFFERED": "1", **self.environment},
                stdin=subprocess.PIPE,
                stdout=banner,
                stderr=log,
            )
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self, timeout: float = 60) -> None:
        """Fill `banner`. A broker that does not get there is killed, and its log is raised."""
        try:
            lines = self._await_banner(time.monotonic() + timeout)
        except BaseException:
            self.kill()
            raise
        entries = (line.strip().partition(" ") for line in lines if line.startswith("  "))
        self.banner = {label: value.strip() for label, _, value in entries}
        if "stomp" in self.banner:
            self.environment[_BROKER_LISTEN] = self.address
        if "console" in self.banner:
            self.environment[_ADMIN_LISTEN] = urlsplit(self.console_url).netloc

    def _await_banner(self, deadline: float) -> list[str]:
        while True:
            lines = self._banner_file.read_text(encoding="utf-8", errors="replace").splitlines()
            if "ready" in lines:
                return lines
            if (status := self._child.poll()) is not None:
                raise RuntimeError(f"the broker exited with status {status}:\n{self.log()}")
            if time.monotonic() > deadline:
                raise RuntimeError(f"the broker did not become ready in time:\n{self.log()}")
            time.sleep(_POLL_INTERVAL)

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def stop(self, timeout: float = 30) -> int:
        """Send SIGTERM and return the exit status. If the broker hangs, kill it and raise."""
        self.send_signal(signal.SIGTERM)
        self.send_signal(signal.SIGCONT)  # A frozen process would never see the SIGTERM.
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise RuntimeError(f"the broker did not stop on SIGTERM:\n{self.log()}") from None
        finally:
            self._close_tether()

    def kill(self) -> None:
        """`kill -9`."""
        self._child.kill()
        self._child.wait()
        self._close_tether()

    def restart(self) -> Self:
        """Stop if still running, then start on the same store and ports."""
        self.stop()
        return self.start()

    def _close_tether(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
