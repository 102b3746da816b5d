"""Says from memory, at four bytes for each stored dedup id, where in the store one could be."""

from stompbroker.core.ports.store import ID_PREFIX

BUCKETS = 4096
LARGEST_SEGMENT = 1 << 18


class Segment:
    """The fingerprints of some generations of ids, which are forgotten together."""

    def __init__(self) -> None:
        # None once memory was short. Then any id could be among these.
        self.buckets: list[bytearray] | None = [bytearray() for _ in range(BUCKETS)]
        self.generations: list[int] = []
        self.count = 0

    def add(self, digest: bytes) -> None:
        self.count += 1
        if self.buckets is not None:
            self.buckets[digest[0] << 4 | digest[1] >> 4] += digest[2:ID_PREFIX]

    def add_prefixes(self, prefixes: bytes) -> None:
        for start in range(0, len(prefixes), ID_PREFIX):
            self.add(prefixes[start : start + ID_PREFIX])


class IdFilter:
    def __init__(self) -> None:
        self._segments: list[Segment] = []
        self._open: dict[float, Segment] = {}

    def generations_for(self, digest: bytes) -> list[int]:
        """Those that may have it. About one new id in ten million gets any."""
        bucket, fingerprint = digest[0] << 4 | digest[1] >> 4, digest[2:ID_PREFIX]
        found = []
        for segment in self._segments:
            if segment.buckets is None or segment.buckets[bucket].find(fingerprint) >= 0:
                found += segment.generations
        return found

    def begin_generation(self, generation: int, window: float, capacity: int) -> Segment:
        """Ids with one window share segments, so that long-lived ones keep no others alive."""
        segment = self._open.get(window)
        full = segment is not None and segment.count >= min(LARGEST_SEGMENT, capacity // 8)
        if segment is None or full or segment.buckets is None or not segment.generations:
            self._segments.append(segment := Segment())
            self._open[window] = segment
            self._keep_within(capacity)
        segment.generations.append(generation)
        return segment

    def _keep_within(self, capacity: int) -> None:
        held = 0
        for segment in reversed(self._segments):
            held += segment.count if segment.buckets else 0
            if held > capacity:
                segment.buckets = None

    def forget_generation(self, generation: int, segment: Segment) -> None:
        segment.generations.remove(generation)
        if not segment.generations:
            self._segments.remove(segment)
            self._open = {window: each for window, each in self._open.items() if each.generations}
