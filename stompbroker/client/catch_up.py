"""Where a topic subscription with `catch_up` goes on after a reconnect."""

from collections.abc import Mapping

_FROM, _AFTER = "replay-from", "replay-after"
# The broker takes a time in the future for now, and tells us that by its own clock.
_NOW = str(2**47)


class Bookmark:
    """It starts at what the program's own headers ask for, or else at the first SUBSCRIBE."""

    def __init__(self, asked: Mapping[str, str]) -> None:
        retroactive = asked.get("activemq.retroactive", "").strip().lower() == "true"
        self._from = asked.get(_FROM) or ("0" if retroactive else _NOW)
        self._after = asked.get(_AFTER)

    def headers(self) -> dict[str, str]:
        place = {_AFTER: self._after} if self._after else {_FROM: self._from}
        return {**place, "stompbroker.tell-replay-from": "true"}

    def confirm(self, receipt: Mapping[str, str]) -> bool:
        """False if the broker knows nothing of catching up."""
        self._from = receipt.get(_FROM, self._from)
        return _FROM in receipt

    def note(self, headers: Mapping[str, str]) -> None:
        """The program has been given this message. Those still buffered at a loss come again."""
        self._after = headers.get("message-id", self._after)
