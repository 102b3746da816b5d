"""`stompbroker serve`."""

import argparse
import contextlib
import logging
import signal
import sys
from collections.abc import Callable
from typing import Any

from twisted.logger import LogLevel, STDLibLogObserver, globalLogBeginner

from stompbroker import __version__, logs
from stompbroker.commands.common import add_config_argument, fail
from stompbroker.config import ConfigError, load_for_serving
from stompbroker.extensions import BUILD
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
    if settings.broker.tls_certificate is None:
        # Twisted's reactor loads pyOpenSSL if it can, at some 12 MB, and does well without.
        sys.modules.setdefault("OpenSSL", None)  # type: ignore[arg-type]

    reactor = install_reactor()
    signal.signal(signal.SIGHUP, lambda *_: reactor.callFromThread(_on_hangup))
    _announce(f"stompbroker {__version__}")
    log.info("this build is %s", BUILD)
    service = Service(settings, reactor, _announce)
    reactor.callWhenRunning(_handle_stop_signals, lambda: reactor.callFromThread(service.stop))
    reactor.callWhenRunning(service.start)
    reactor.run()
    return fail(service.failure) if service.failure else 0


def _on_hangup() -> None:
    log.warning("SIGHUP changes nothing: restart the broker to apply new settings")


def _handle_stop_signals(stop: Callable[[], None]) -> None:
    """These replace Twisted's handlers, which log a traceback at a second Ctrl-C."""
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: stop())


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
