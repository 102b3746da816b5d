"""Reading the settings again, whole or not at all."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from twisted.internet.defer import DeferredLock

from stompbroker import logs
from stompbroker.config import ConfigError, Settings
from stompbroker.config.changes import Changes, compare
from stompbroker.node.placement import Parts, Placement
from stompbroker.node.waiting import in_thread, none_left, until
from stompbroker.operations import Invalid
from stompbroker.operations.node import Reloaded
from stompbroker.server.certificates import Contexts, load_contexts

log = logging.getLogger("stompbroker")

# The answer waits this many seconds for the hosts that the reload adds or removes.
HOSTS_PATIENCE = 10.0
# The log names this many of the settings that have changed.
MOST_NAMED = 20


@dataclass(frozen=True)
class _Prepared:
    """All that can fail has been done once this exists."""

    changes: Changes
    contexts: Contexts


class Reloader:
    def __init__(
        self, settings: Settings, read: Callable[[], Settings], parts: Parts, placement: Placement
    ) -> None:
        self.settings = settings
        self._read = read
        self._parts = parts
        self._placement = placement
        self._one_at_a_time = DeferredLock()

    async def reload(self, asked_by: str) -> Reloaded:
        """Raises `Invalid`, with nothing changed, if the settings are wrong."""
        async with self._one_at_a_time:
            try:
                prepared = await in_thread(self._parts.reactor, self._prepare)
            except ConfigError as error:
                log.error("the reload (%s) changed nothing: %s", asked_by, error)
                raise Invalid(str(error)) from None
            renewed = prepared.contexts.renewed_since(self._parts.certificates.contexts)
            await self._apply(prepared)
            changes = prepared.changes
            applied = tuple(dict.fromkeys([*changes.applied, *renewed]))
            outcome = Reloaded(applied, changes.needs_restart, self._warnings())
            _log(outcome, asked_by)
            return outcome

    def _prepare(self) -> _Prepared:
        changes = compare(self.settings, self._read())
        return _Prepared(changes, load_contexts(changes.settings))

    async def _apply(self, prepared: _Prepared) -> None:
        parts, settings = self._parts, prepared.changes.settings
        if settings.log != self.settings.log:
            logs.configure(settings.log.format, settings.log.level)
        parts.certificates.contexts = prepared.contexts
        parts.reception.reconfigure(settings)
        applied = parts.hosts.reconfigure(settings)
        self.settings = settings
        self._placement.reconfigured()

        def in_force() -> bool:
            return none_left(applied, lambda test: not test()) and self._placement.settled

        await until(parts.reactor, HOSTS_PATIENCE, in_force)

    def _warnings(self) -> tuple[str, ...]:
        failed = [
            f"the host {name} is not served: {host.failure.cause}"
            for name, host in self._parts.hosts.declared.items()
            if host.failure is not None and host.failure.kind == "broken"
        ]
        return (*self.settings.warnings, *failed)


def _log(outcome: Reloaded, asked_by: str) -> None:
    named = ", ".join(outcome.applied[:MOST_NAMED])
    if (more := len(outcome.applied) - MOST_NAMED) > 0:
        named += f" and {more} more"
    log.info("reloaded (%s): %s", asked_by, named or "no setting has changed")
    if outcome.needs_restart:
        log.warning("these change only at a restart: %s", ", ".join(outcome.needs_restart))
    for warning in outcome.warnings:
        log.warning("%s", warning)
