"""Which archived messages a job covers, and a walk that visits each of them once."""

from collections.abc import Callable, Iterator

from stompbroker.core.broker import Broker
from stompbroker.core.engine.agenda import Steps, reply_to
from stompbroker.core.engine.archive import Archive
from stompbroker.core.engine.journal import PACED_BYTES
from stompbroker.core.errors import quoted
from stompbroker.core.ports import trailer
from stompbroker.core.ports.archive import Archived, ArchivePage, ArchiveScan
from stompbroker.operations import names, wording
from stompbroker.operations.actions.job_scope import MOST_NAMED
from stompbroker.operations.actions.simple import encoded
from stompbroker.operations.archive.criteria import Criteria
from stompbroker.operations.archive.snapshots import ArchiveSelection, Filter
from stompbroker.operations.errors import Invalid, NotFound
from stompbroker.operations.inspect.reading import SLICE
from stompbroker.operations.thread_call import Work
from stompbroker.wire import decode_headers

# Is given the rows of one slice, and works through them in steps.
Visit = Callable[[list[Archived]], Steps]


class _Request:
    """A read that has been started, and whose page is taken later."""

    def __init__(self, archive: Archive, scan: ArchiveScan) -> None:
        self._page: ArchivePage | None = None
        self._done: Callable[[ArchivePage], None] = self._keep
        archive.scan(scan, lambda page: self._done(page))

    def _keep(self, page: ArchivePage) -> None:
        self._page = page

    def answer(self, done: Callable[[ArchivePage], None]) -> None:
        if self._page is None:
            self._done = done
        else:
            done(self._page)


class ArchiveScope:
    """It covers only what had been archived when it was opened, so a replay cannot feed itself."""

    def __init__(self, broker: Broker, selection: ArchiveSelection) -> None:
        _check(selection)
        self._broker = broker
        self._archive = broker.context.archive
        self.selection = selection
        self.criteria = Criteria(selection.filter, broker.settings.limits)
        if not self.criteria.archived_states:
            raise Invalid(f"no archived message has the state {quoted(selection.filter.state)}")
        self.criteria.locate(broker)
        self.address = self.criteria.address
        self._positions = sorted({names.parse_key(key, "a key") for key in selection.keys or ()})
        self.names_them = selection.ids is not None or selection.keys is not None
        self.description = _in_words(selection)
        self._last_position = 0

    def open(self) -> Steps:
        """An idle queue is forgotten, so one counts as known while the archive has its messages."""
        page = yield from self._archive.read(ArchiveScan(limit=1))
        self._last_position = page.last_position
        directory, address = self._broker.directory, self.address
        if address is None or address in directory.queues or address in directory.topics:
            return
        page = yield from self._archive.read(ArchiveScan("arrival", limit=1, destination=address))
        if not page.rows:
            name = quoted(self.selection.filter.queue)
            raise NotFound(f"there is no queue {name}, and nothing of it is in the archive")

    def share_before(self, first: int, position: int) -> float:
        """How far a walk that began at `first` has come, if the messages are evenly spread."""
        return (position - first) / (self._last_position + 1 - first)

    def walk(self, visit: Visit, max_body: int = 0) -> Steps:
        """In the order of their arrival, unless it is over all that match in any queue."""
        if not self._last_position:
            return
        scan = self.criteria.archive_scan()._replace(
            order="oldest", limit=SLICE, last_position=self._last_position
        )
        if self.names_them:
            yield from self._walk_named(scan, visit, max_body)
        else:
            order = scan.order if self.address is None else "arrival"
            scan = scan._replace(order=order, max_body=max(max_body, self._searched_body))
            yield from self._read(scan, visit)

    @property
    def _searched_body(self) -> int:
        return self.criteria.max_body if self.criteria.text else 0

    def _read(self, scan: ArchiveScan, visit: Visit) -> Steps:
        """The store reads the next slice while this one is being visited."""
        page = yield from self._archive.read(scan)
        while page.reached is not None:
            following = _Request(self._archive, scan._replace(after=page.reached))
            yield from visit((yield from self._matching(list(page.rows))))
            page = yield from reply_to(following.answer)
        yield from visit((yield from self._matching(list(page.rows))))

    def _matching(self, rows: list[Archived]) -> Work[list[Archived]]:
        criteria, found = self.criteria, []
        if not (criteria.text or criteria.filter.selector):
            return rows
        for row in rows:
            headers = decode_headers(trailer.split(row.headers)[0])
            if criteria.selects(headers):
                place = yield from criteria.find_text(headers, row.body)
                found += [] if place is None else [row]
            yield None
        return found

    def _walk_named(self, scan: ArchiveScan, visit: Visit, max_body: int) -> Steps:
        """They are first found and put in order, and then read a few at a time."""
        places: list[tuple[int, int, int]] = []
        gathered: list[Archived] = []

        def note(rows: list[Archived]) -> Steps:
            places.extend((row.arrival, row.position, row.size) for row in rows)
            yield None

        def gather(rows: list[Archived]) -> Steps:
            gathered.extend(rows)
            yield None

        finding = scan._replace(max_body=self._searched_body)
        for message_id in dict.fromkeys(self.selection.ids or ()):
            yield from self._read(finding._replace(message_id=message_id), note)
        for start in range(0, len(self._positions), SLICE):
            some = self._positions[start : start + SLICE]
            yield from self._read(finding._replace(positions=some), note)
        for some in _slices(sorted(places)):
            gathered.clear()
            most = max(max_body, self._searched_body)
            yield from self._read(scan._replace(positions=sorted(some), max_body=most), gather)
            yield from visit(sorted(gathered, key=lambda row: (row.arrival, row.position)))


def _slices(places: list[tuple[int, int, int]]) -> Iterator[list[int]]:
    positions, total = [], 0
    for _, position, size in places:
        positions.append(position)
        if (total := total + size) >= PACED_BYTES or len(positions) == SLICE:
            yield positions
            positions, total = [], 0
    if positions:
        yield positions


def _check(selection: ArchiveSelection) -> None:
    """Choosing nothing must never mean everything."""
    wanted = selection.filter
    if wanted.selector and not wanted.selector.strip():
        raise Invalid("the selector is empty; for every message, give all: true")
    named = [way for way in (selection.ids, selection.keys) if way is not None]
    ways = selection.all + bool(wanted.selector) + len(named)
    if ways > 1:
        raise Invalid("give only one of selector, ids, keys and all: true")
    if not ways and wanted == Filter(queue=wanted.queue):
        raise Invalid("give selector, ids, keys, text, state, since or until, or else all: true")
    if named and len(named[0]) > MOST_NAMED:
        raise Invalid(f"at most {MOST_NAMED} messages can be named at once")
    for message_id in selection.ids or ():
        encoded(message_id, "an id")


def _in_words(selection: ArchiveSelection) -> str:
    wanted = selection.filter
    noun = f"{wanted.state or 'archived'} message"
    if (named := selection.keys if selection.ids is None else selection.ids) is not None:
        words = [wording.counted(len(set(named)), f"chosen {noun}")]
    else:
        words = [f"{'the' if wanted.selector or wanted.text else 'all'} {noun}s"]
    if wanted.selector:
        words.append(f"with {wording.line(wanted.selector)}")
    if wanted.text:
        words.append(f"that hold {quoted(wanted.text)}")
    if wanted.since is not None:
        words.append(f"from {wording.moment(max(0, wanted.since))}")
    if wanted.until is not None:
        words.append(f"until {wording.moment(max(0, wanted.until))}")
    return " ".join(words)
