"""The rules of the archive, and a subscriber that comes and goes and must miss nothing."""

from collections import Counter, defaultdict
from typing import NamedTuple

from stompbroker.core.ports import trailer
from stompbroker.core.ports.archive import ArchiveScan
from stompbroker.core.ports.store import ANY_BODY
from stompbroker.wire import decode_headers, encode_frame
from tests.simulation import scenario
from tests.simulation.scenario import SELECTORS


class Kept(NamedTuple):
    destination: str
    state: str
    events: list
    body: bytes
    sent: object


class Follower:
    """It always names the last message that it saw. The referee knows nothing of it."""

    def __init__(self, random):
        self.destination = random.choice([*scenario.TOPICS, "/topic/t.>", "/topic/t.>"])
        self.topics = scenario.WILDCARDS.get(self.destination, (self.destination,))
        self.selector = random.choice([None, None, *SELECTORS])
        self.heard = []
        self.last_id = None
        self.visit = None


class Visit:
    """One connection of the follower."""

    def __init__(self, world, follower, prefetch):
        self.name = f"follower{next(world.numbers)}"
        self.prefetch = prefetch
        self.unanswered = []
        self._world, self._follower = world, follower
        self._starts = world.archive.starts
        self._session = world.rig.connect(self).session
        self._left = False
        self._write("CONNECT", {"accept-version": "1.2"})
        start = {"replay-after": follower.last_id} if follower.last_id else {"replay-from": 0}
        wanted = {
            "destination": world.profile.spell(follower.destination),
            "selector": follower.selector or "",
        }
        flow = {"ack": "client-individual", "activemq.prefetchSize": prefetch}
        self._write("SUBSCRIBE", {"id": "f", **wanted, **flow, **start})

    @property
    def open(self):
        return not self._left and self._starts == self._world.archive.starts

    def answer(self, count):
        answered, self.unanswered = self.unanswered[:count], self.unanswered[count:]
        for token in answered:
            self._write("ACK", {"id": token})

    def leave(self):
        self._left = True
        self._write("DISCONNECT", {})

    def _write(self, command, headers):
        self._world.note(f"{self.name} > {command} {headers}")
        self._session.receive(encode_frame(command, {k: str(v) for k, v in headers.items()}, b""))
        self._world.rig.observe()

    def observe(self, kind, frame):
        if self._left:
            return
        assert kind == "frame", f"{self.name} is {kind}: {frame}"
        command, headers, body = frame
        if command == "MESSAGE":
            self._world.note(f"{self.name} < MESSAGE n:{headers['n']}")
            sent = self._world.ledger.sent[int(headers["n"])]
            assert "replay-gap" not in headers, f"{self.name} is told of a gap"
            assert body == sent.body, f"message {sent.n} is replayed with the wrong body"
            assert sent not in self._follower.heard, f"{self.name} gets message {sent.n} again"
            assert sent.expires is None or sent.expires > self._world.rig.wall, "it has expired"
            self.unanswered.append(headers["ack"])
            assert len(self.unanswered) <= self.prefetch, f"the window of {self.name} is overfull"
            self._follower.heard.append(sent)
            self._follower.last_id = headers["message-id"]


def follow(world, random):
    archive = world.archive
    follower = archive.follower = archive.follower or Follower(random)
    if follower.visit is None or not follower.visit.open:
        follower.visit = Visit(world, follower, random.choice([1, 2, 1000]))
    elif random.random() < 0.3:
        follower.visit.leave()
    else:
        follower.visit.answer(random.choice([1, 2, 1000]))


class Archive:
    def __init__(self, world):
        self._world = world
        self._ledger = world.ledger
        self._deliveries = defaultdict(list)  # of stored copies, by message
        self._crashed_at = 0
        self.starts = 0
        self.follower = None
        self.deleted = set()  # copies that went with their queue

    def note_delivery(self, delivery):
        if delivery.copy is not None and delivery.copy.lasting:
            self._deliveries[delivery.sent].append(delivery)

    def note_crash(self):
        self.starts += 1
        self._crashed_at = self._ledger.tick()

    def send_follower_away(self):
        if self.follower and self.follower.visit.open:
            self.follower.visit.leave()

    def audit(self):
        """Only once the ledger knows what is left in the queues."""
        journal = self._world.rig.journal
        if journal.archive_ticket > journal.committed:
            return  # A message has expired just now, and its commit lingers.
        ledger, kept = self._ledger, self._read()
        if not ledger.profile.has("archive"):
            assert not kept, "something is archived without retain"
            return
        settled, gone = defaultdict(list), defaultdict(list)
        for row in kept:
            assert row.body == row.sent.body, f"message {row.sent.n} is archived with another body"
            first = row.events[0]
            assert (first.event, first.connection) == ("sent", row.sent.client.session), first
            if row.state != "published":
                settled[row.sent].append(row)
        waiting = set(ledger.copies())
        for copy in ledger.departed:
            if copy not in waiting and copy.lasting and copy not in self.deleted:
                gone[copy.sent].append(copy)
        unfinished = {copy.sent for copy in waiting | self.deleted}
        for sent in ledger.sent.values():
            self._check_count(sent, settled[sent], gone[sent])
            whole = sent not in unfinished and sent.request.written > self._crashed_at
            self._check_events(sent, settled[sent], whole)
        self._check_topics([row for row in kept if row.state == "published"])

    def _read(self):
        rig, rows = self._world.rig, []
        scan = ArchiveScan("oldest", 0, 1000, ANY_BODY)
        while scan.after is not None:
            page = rig.store.database.scan_archive(scan)
            scan = scan._replace(after=page.reached)
            for row in page.rows:
                block, past = trailer.split(row.headers)
                sent = self._ledger.sent[int(decode_headers(block)["n"])]
                events = trailer.events_in(past, row.destination)
                rows.append(Kept(row.destination, row.state, events, row.body, sent))
        return rows

    def _check_count(self, sent, rows, gone):
        plain = not (sent.dedup_id or sent.key or sent.delay)
        surely = sum(copy.seen or (plain and copy.sure) for copy in gone)
        assert len(rows) >= surely, f"message {sent.n} is settled, but not in the archive"
        assert len(rows) <= len(gone), f"message {sent.n} is archived too often, or too soon"

    def _check_events(self, sent, rows, whole):
        """A crash loses the events that were not yet written, but invents none."""
        has, deliveries = self._ledger.profile.has, self._deliveries[sent]

        def noted(name):
            events = (each for row in rows for each in row.events if each.event == name)
            return Counter((each.queue, each.connection.partition(".")[0]) for each in events)

        def seen(wanted):
            return Counter((d.queue.address, d.client.session) for d in deliveries if wanted(d))

        def answered(delivery, *verbs):
            return delivery.answer is not None and delivery.answer.verb in verbs

        def confirmed(delivery):
            request = delivery.answer and delivery.answer.request
            sure = request and request.confirmed and not request.refuted
            return sure and delivery.lapse is None and not delivery.client.failure

        name = f"message {sent.n}"
        assert noted("delivered") <= seen(bool), f"{name} has a delivery that nobody saw"
        returned = Counter({who: count for who, count in noted("returned").items() if who[1]})
        assert returned <= seen(bool), f"{name} is returned by somebody who never had it"
        acknowledged = seen(lambda each: answered(each, "ack", "auto"))
        assert noted("acknowledged") <= acknowledged, f"{name} has an ACK that nobody sent"
        rejected = seen(lambda each: answered(each, "nack", "reject") or each.lapse)
        assert noted("rejected") <= rejected, f"{name} has a NACK that nobody sent"
        if whole:
            assert noted("delivered") == seen(bool), f"{name} lacks a delivery"
            acknowledged = seen(lambda each: answered(each, "ack") and confirmed(each))
            assert noted("acknowledged") >= acknowledged, f"{name} lacks its ACK"
            rejected = seen(lambda each: answered(each, "nack", "reject") and confirmed(each))
            assert sent.key or noted("rejected") >= rejected, f"{name} lacks a NACK"
        possible = {
            "acknowledged": True,
            "expired": sent.expires or has("ttl"),
            "purged": has("jobs"),
            "dropped": sent.key or has("drop oldest") or has("rabbitmq"),
        }
        for row in rows:
            assert possible[row.state] and row.events[-1].event == row.state, row

    def _check_topics(self, rows):
        ledger = self._ledger
        counts = Counter((row.sent, row.destination) for row in rows)
        for (sent, topic), count in counts.items():
            assert count == 1 and topic in sent.destinations, f"message {sent.n} is kept twice"
            assert not sent.request.refuted, f"message {sent.n} is kept without its transaction"
        for sent in ledger.sent.values():
            for topic in sent.destinations:
                if topic.startswith("/topic/") and sent.request.happened and sent.delay is None:
                    assert counts[sent, topic], f"message {sent.n} is not kept for {topic}"
        if (follower := self.follower) is None:
            return
        owed = [
            row.sent
            for row in rows
            if row.destination in follower.topics and SELECTORS[follower.selector](row.sent)
            if row.sent in follower.heard or not ledger.may_have_expired(row.sent)
        ]
        heard, visit = follower.heard, follower.visit
        assert heard == owed[: len(heard)], "the follower has a gap, or the wrong order"
        if visit.open and len(visit.unanswered) < visit.prefetch:
            assert heard == owed, f"the follower waits for message {owed[-1].n}"
