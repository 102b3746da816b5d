"""When a node tries a host again, and when it leaves the host to the others."""

from stompbroker.node.host import Failure, Host

# A lock that is taken is usually about to be freed, and a frozen holder loses it after 10 s.
SHORTEST_PAUSE = 0.05
LONGEST_PAUSE = 0.5
BUSY_PATIENCE = 15.0
# A store that is lost again within RELAPSE seconds may be damaged, so each pause is then twice
# the last. Opening it twenty times a second would fill the log and use up its epochs.
RELAPSE, LONGEST_RELAPSE_PAUSE = 15.0, 5.0
# For this many seconds after a failure, only other nodes try.
STANDING_ASIDE = {"busy": 1.0, "unreachable": 2.0, "broken": 30.0}


class Attempts:
    def __init__(self) -> None:
        self.forgiven_at = 0.0  # Earlier failures do not count, as after a reload.
        self._busy_since: dict[str, float] = {}
        self._losses: dict[str, tuple[Failure, float]] = {}  # the last of each, and its pause

    def note(self, host: Host, is_served: bool) -> None:
        """`is_served` is by any node. To have lost a host to another is no failure."""
        if host.failure is not None and host.failure.kind == "lost":
            self._note_loss(host.name, host.failure)
        if is_served and host.failure is not None and host.failure.kind in ("busy", "lost"):
            host.failure = None
        if host.failure is not None and host.failure.kind == "busy":
            self._busy_since.setdefault(host.name, host.failure.at)
        else:
            self._busy_since.pop(host.name, None)

    def _note_loss(self, name: str, loss: Failure) -> None:
        last, pause = self._losses.get(name, (None, 0.0))
        if last is None or last.at < max(loss.at - RELAPSE, self.forgiven_at):
            self._losses[name] = loss, SHORTEST_PAUSE
        elif last is not loss:
            self._losses[name] = loss, min(2 * pause, LONGEST_RELAPSE_PAUSE)

    def _is_stuck(self, host: Host) -> bool:
        """Something that is not a node holds its store."""
        return self._busy_for(host) > BUSY_PATIENCE

    def _busy_for(self, host: Host) -> float:
        if (failure := host.failure) is None or failure.kind != "busy":
            return 0.0
        return failure.at - self._busy_since.get(host.name, failure.at)

    def is_failure(self, host: Host) -> bool:
        kind = host.failure.kind if host.failure else None
        return kind in ("unreachable", "broken") or self._is_stuck(host)

    def pause(self, host: Host, now: float) -> float:
        """Seconds until it may be tried."""
        if (failure := host.failure) is None or failure.at < self.forgiven_at:
            return 0.0
        if self.is_failure(host):
            pause = STANDING_ASIDE[failure.kind]
        elif failure.kind == "lost" and host.name in self._losses:
            _, pause = self._losses[host.name]
        else:
            pause = min(max(self._busy_for(host) / 2, SHORTEST_PAUSE), LONGEST_PAUSE)
        return max(failure.at + pause - now, 0.0)
