"""A count, a replay or an erasure as it runs, a slice at a time, while clients go on."""

from abc import abstractmethod
from functools import partial

from stompbroker.core.broker import Broker
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import quoted
from stompbroker.core.ports import trailer
from stompbroker.core.ports.archive import Archived
from stompbroker.core.ports.store import ANY_BODY
from stompbroker.operations import names
from stompbroker.operations.actions.running_job import RunningJob
from stompbroker.operations.archive.hits import archived_copy
from stompbroker.operations.archive.replay import Replayer
from stompbroker.operations.archive.scope import ArchiveScope
from stompbroker.operations.archive.snapshots import Copy
from stompbroker.operations.errors import Conflict, Invalid
from stompbroker.operations.inspect.messages import PREVIEWED_UP_TO
from stompbroker.operations.snapshots import Action
from stompbroker.wire import decode_headers


class ArchiveJob(RunningJob):
    def __init__(self, broker: Broker, action: Action, scope: ArchiveScope, actor: str) -> None:
        queue = None if scope.address is None else names.queue_name_at(scope.address)
        super().__init__(broker.context, action, queue, scope.description, actor)
        self.scope = scope
        self.as_of = self.id

    def _title(self) -> str:
        where = "" if self.scope.address is None else f" of {quoted(self.scope.address)}"
        to = "" if self.to is None else f" to {quoted(self.to)}"
        if self.action == "erase":
            # What it sought is the personal data that is to go, so the log must not keep it.
            return f"an erasure (job {self.id}) in the archive{where}"
        return f"a {self.action} of {self.scope.description}{where}{to}"

    def _check_running(self) -> None:
        if self.ended_at is not None:
            raise Conflict("the broker stopped serving")


class ArchiveCounting(ArchiveJob):
    def __init__(self, broker: Broker, scope: ArchiveScope, actor: str, named: int) -> None:
        super().__init__(broker, "count", scope, actor)
        self._named = named
        self.sample: list[Copy] = []  # the first `named` of them
        self.replayed = 0

    def _work(self) -> Steps:
        return self.scope.walk(self._visit, PREVIEWED_UP_TO if self._named else 0)

    def _visit(self, rows: list[Archived]) -> Steps:
        self._check_running()
        for row in rows:
            block, events = trailer.split(row.headers)
            if len(self.sample) < self._named:
                preview = self.scope.criteria.preview(row.body, 0)
                self.sample.append(archived_copy(row, decode_headers(block), preview))
            # A replay is the only thing that can happen to a message once it is archived.
            if self._named and b"replayed" in events:
                self.replayed += trailer.events_in(events, row.destination)[-1].event == "replayed"
            self.count = self._examined = self._total = self.count + 1
            yield None


class ArchiveChange(ArchiveJob):
    """Its `count` grows as slices are committed. Unless it confirms a count, so does `total`."""

    max_body = 0

    def __init__(self, broker: Broker, action: Action, scope: ArchiveScope, actor: str) -> None:
        super().__init__(broker, action, scope, actor)
        self._journal = broker.journal
        self._uncommitted = self._first_position = 0
        self._share = 0.0

    def _progress(self) -> float:
        return self._share if self.expected is None else super()._progress()

    def _work(self) -> Steps:
        return self.scope.walk(self._visit, self.max_body)

    def _visit(self, rows: list[Archived]) -> Steps:
        self._check_running()
        if self.expected is None:
            self._total += len(rows)
        yield from self._change(rows)
        self._count_when_committed()
        if rows and self.expected is None:
            self._first_position = self._first_position or rows[0].position
            share = self.scope.share_before(self._first_position, rows[-1].position)
            self._share = max(self._share, share)

    @abstractmethod
    def _change(self, rows: list[Archived]) -> Steps: ...

    def _count_when_committed(self) -> None:
        changed, self._uncommitted = self._uncommitted, 0
        if changed:
            self._journal.when_all_committed(partial(self._add, changed))

    def _add(self, changed: int) -> None:
        self.count += changed

    def _commit(self) -> Steps:
        self._count_when_committed()
        if self._examined:
            yield self._journal.when_all_committed


class Replay(ArchiveChange):
    max_body = ANY_BODY

    def __init__(self, broker: Broker, scope: ArchiveScope, actor: str, to: str | None) -> None:
        if scope.address is None and not scope.names_them:
            raise Invalid("a replay of all that match is for one queue at a time")
        self._replayer = Replayer(broker, scope.address, to, actor)
        super().__init__(broker, "replay", scope, actor)
        self.to = self._replayer.to

    def _change(self, rows: list[Archived]) -> Steps:
        replayer = self._replayer
        for row in rows:
            while (target := replayer.target_for(row)) is not None:
                yield from replayer.wait_for_room(row, target)
                if not target.gone:
                    break
            self._check_running()
            self._examined += 1
            if target is None:
                self._skipped += 1
            else:
                replayer.replay(row, target)
                self._uncommitted += 1
            yield self._journal.pace(row.size)


class Erasure(ArchiveChange):
    def __init__(self, broker: Broker, scope: ArchiveScope, actor: str) -> None:
        super().__init__(broker, "erase", scope, actor)
        self._archive = broker.context.archive

    def _change(self, rows: list[Archived]) -> Steps:
        for row in rows:
            self._check_running()
            self._archive.erase(row.position)
            self._examined += 1
            self._uncommitted += 1
            yield self._journal.pace(row.size)
