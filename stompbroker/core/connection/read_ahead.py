"""Looks at the frames behind the present one, so that their look-ups can share one read."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

from stompbroker.wire import Frame, FrameError

MOST_FRAMES = 256


class ReadAhead:
    def __init__(self, arrived: Callable[[], Iterator[Frame]]) -> None:
        self._arrived = arrived
        self._parsed: deque[Frame | FrameError] = deque()

    def frames(self) -> Iterator[Frame]:
        return self._parsed_first() if self._parsed else self._arrived()

    def _parsed_first(self) -> Iterator[Frame]:
        while self._parsed:
            if isinstance(frame := self._parsed.popleft(), FrameError):
                raise frame
            yield frame
        yield from self._arrived()

    def header_values(self, destination: str, name: str) -> list[str]:
        """Of the SENDs to this destination. An earlier result of `frames` is void from now on."""
        parsed = self._parsed
        if not (parsed and isinstance(parsed[-1], FrameError)):
            try:
                for frame in islice(self._arrived(), max(0, MOST_FRAMES - len(parsed))):
                    parsed.append(frame)
            except FrameError as error:
                parsed.append(error)
        sends = (each[1] for each in parsed if isinstance(each, tuple) and each[0] == "SEND")
        return [
            each[name] for each in sends if name in each and each.get("destination") == destination
        ]
