"""The queues' counts and the store's size, kept without rewriting a row at every commit.

While another session holds a snapshot, as a dump does, PostgreSQL keeps every version of a row,
and each update must step over them all. So a commit appends to `count_changes`, and those rows
are added to the totals only now and then.
"""

from collections.abc import Callable

from stompbroker.store.backend import Backend

MERGE_ROWS = 1000
MERGE_SECONDS = 10.0

# Each statement starts after the rows already merged, which a snapshot may keep from vacuum.
_MEASURE = """
    SELECT fence, (message_bytes + coalesce(bytes, 0))::bigint, waiting FROM store_state,
    (SELECT sum(bytes) AS bytes, count(*) AS waiting FROM count_changes WHERE id > %s) AS changes
"""
# The sums are arrays to bisect, since a join could be planned as a loop over them for each queue.
_MERGE = """
    WITH merged AS (DELETE FROM count_changes WHERE id > %s RETURNING *),
    sums AS (
        SELECT queue, sum(depth)::bigint AS depth, sum(delayed)::bigint AS delayed FROM merged
        GROUP BY queue HAVING sum(depth) <> 0 OR sum(delayed) <> 0 ORDER BY queue
    ),
    counted AS (
        UPDATE queues SET (depth, delayed) = (
            SELECT
                depth + (ARRAY(SELECT depth FROM sums))[place],
                delayed + (ARRAY(SELECT delayed FROM sums))[place]
            FROM width_bucket(id, ARRAY(SELECT queue FROM sums)) AS place
        )
        WHERE id = ANY(ARRAY(SELECT queue FROM sums))
    )
    UPDATE store_state
    SET message_bytes = message_bytes + (SELECT coalesce(sum(bytes), 0) FROM merged)
    RETURNING (SELECT max(id) FROM merged)
"""
# A new queue may take a dropped one's id, and must not inherit its changes.
_DROP_QUEUES = """
    WITH dropped AS (DELETE FROM queues WHERE id = ANY(%s::bigint[]) RETURNING id)
    DELETE FROM count_changes
    WHERE EXISTS (SELECT FROM dropped) AND id > %s AND queue = ANY(ARRAY(SELECT id FROM dropped))
"""


class Counts:
    def __init__(self, store: Backend, clock: Callable[[], float]) -> None:
        self._store = store
        self._clock = clock
        self._merged_id = self._waiting = 0
        self._merged_at = clock()

    def measure(self) -> tuple[int, int]:
        """The fence, and the size in bytes."""
        fence, size, self._waiting = self._store.execute(_MEASURE, [self._merged_id])[0]
        return fence, size

    def merge_if_due(self) -> None:
        overdue = self._clock() >= self._merged_at + MERGE_SECONDS
        if self._waiting >= MERGE_ROWS or (self._waiting and overdue):
            self.merge()

    def merge(self) -> None:
        with self._store.transaction():
            [(last,)] = self._store.execute(_MERGE, [self._merged_id])
        self._merged_id = last or self._merged_id
        self._merged_at, self._waiting = self._clock(), 0

    def drop_queues(self, ids: list[int]) -> None:
        self._store.execute(_DROP_QUEUES, [self._store.pack(ids), self._merged_id])
