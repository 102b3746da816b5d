"""`stompbroker serve`."""

import argparse
import contextlib
import logging
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from twisted.logger import LogLevel, STDLibLogObserver, globalLogBeginner

from stompbroker import __version__, logs
from stompbroker.commands.common import add_config_argument, fail
from stompbroker.config import ConfigError, Settings, load_for_serving
from stompbroker.server import descriptors
from stompbroker.server.clock import install_reactor
from stompbroker.service import Service

log = logging.getLogger("stompbroker")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        settings = load_for_serving(arguments.config)
    except ConfigError as error:
        return fail(str(error))
    logs.configure(settings.log.format, settings.log.level)
    for warning in settings.warnings:
        log.warning("%s", warning)
    _log_twisted_faults()
    _tune_process()
    if settings.broker.tls_certificate is None and settings.cluster.listen is None:
        # Twisted's reactor loads pyOpenSSL if it can, at some 12 MB, and does well without.
        sys.modules.setdefault("OpenSSL", None)  # type: ignore[arg-type]

    reactor = install_reactor()
    _announce(f"stompbroker {__version__}")
    service = Service(settings, partial(_read_again, arguments.config), reactor, _announce)
    signal.signal(signal.SIGHUP, lambda *_: reactor.callFromThread(service.hang_up))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})  # `cli` has held it back.
    reactor.callWhenRunning(_handle_stop_signal, signal.SIGINT, reactor, service.interrupt)
    reactor.callWhenRunning(_handle_stop_signal, signal.SIGTERM, reactor, service.stop)
    reactor.callWhenRunning(service.start)
    reactor.run()
    return fail(service.failure) if service.failure else 0


def _read_again(path: Path | None) -> Settings:
    # A pipe would now read as an empty file, which sets everything back to its default.
    if path is not None and _is_pipe(path):
        raise ConfigError(f"{path} is a pipe, which can be read only once; a reload needs a file")
    return load_for_serving(path)


def _is_pipe(path: Path) -> bool:
    with contextlib.suppress(OSError):  # Reading the file names the cause.
        return path.is_fifo()
    return False


def _handle_stop_signal(number: int, reactor: Any, stop: Callable[[], None]) -> None:
    """This replaces Twisted's handler, which logs a traceback at a second Ctrl-C."""
    if signal.getsignal(number) is not signal.SIG_IGN:
        signal.signal(number, lambda *_: reactor.callFromThread(stop))


def _announce(line: str) -> None:
    # Whoever started the broker may have stopped reading, and that is no reason to stop serving.
    with contextlib.suppress(OSError):
        print(logs.printable(line), flush=True)


def _log_twisted_faults() -> None:
    forward = STDLibLogObserver()

    def observe(event: dict[str, Any]) -> None:
        if event.get("log_level", LogLevel.info) >= LogLevel.warn:
            forward(event)

    observers: list[Any] = [observe]
    globalLogBeginner.beginLoggingTo(observers, redirectStandardIO=False)


def _tune_process() -> None:
    # The store's thread gives up the GIL at every statement, and must get it back soon.
    sys.setswitchinterval(0.0001)
    descriptors.raise_limit()
