"""The oracle's rules for dedup ids and unique keys."""

from collections import Counter

from tests.simulation.scenario import DEDUP_WINDOW

SLACK = 0.011


class Dedup:
    """Of the sends with one id to one queue, exactly one in each window is accepted."""

    def __init__(self, ledger):
        self._ledger = ledger
        self._sends = {}  # by destinations and id

    def ids(self):
        """Those that may be sent again. No receipt tells what became of a transaction's."""
        return [
            name
            for name, sends in self._sends.items()
            if not any(sent.transacted and sent.request in sent.client.pending for sent in sends)
        ]

    def enter(self, sent, copies):
        sends = self._sends.setdefault((sent.destinations, sent.dedup_id), [])
        sends.append(sent)
        if sent.transacted and len(sends) == 1:
            sent.request.effects.append(lambda: self.accepted(sent))
        else:
            for copy in copies:
                copy.expected = False

    def _others(self, sent):
        return [each for each in self._sends[sent.destinations, sent.dedup_id] if each is not sent]

    def accepted(self, sent):
        """It has been seen, or its receipt says so."""
        assert sent.accepted is not False, f"message {sent.n} is there, though it was dropped"
        if not sent.accepted:
            sent.accepted, sent.accepted_by = True, self._ledger.now
            for other in self._others(sent):
                span = max(sent.accepted_by, other.accepted_by or 0) - min(sent.at, other.at)
                assert not other.accepted or span >= DEDUP_WINDOW - SLACK, (
                    f"messages {other.n} and {sent.n} have one dedup id, and both were accepted"
                )

    def receipt(self, sent, duplicate):
        copies = [copy for copy in self._ledger.copies() if copy.sent is sent]
        if not duplicate:
            self.accepted(sent)
            for copy in copies:
                copy.expected = True
            return
        assert not sent.accepted, f"message {sent.n} is called a duplicate, but was delivered"
        sent.accepted = False
        for copy in copies:
            self._ledger.remove(copy)
        firsts = [
            other
            for other in self._others(sent)
            if other.accepted is not False
            if other.accepted_by is None or other.accepted_by + DEDUP_WINDOW + SLACK > sent.at
        ]
        assert firsts, f"message {sent.n} is dropped as a duplicate of nothing"
        if len(firsts) == 1:
            # The receipt follows the first one's commit.
            self.accepted(first := firsts[0])
            for copy in self._ledger.copies():
                copy.seen |= copy.sent is first


class UniqueKeys:
    """A queue has one waiting message with a key, and loses none but to a later send with it."""

    def __init__(self, ledger):
        self._ledger = ledger
        self._sends = []

    def enter(self, sent, queue, copies):
        rivals = [
            copy for copy in queue.copies if copy.sent.key == sent.key and copy.sent is not sent
        ]
        for rival in rivals:
            # With `keep`, only one that is in flight gives way, and when that is cannot be told.
            rival.threats.append(sent)
        for copy in self._ledger.dead_letters.copies:
            # An operator's retry may have brought it back before this send.
            if copy.origin is queue and copy.chances and copy.sent.key == sent.key:
                copy.threats.append(sent)
        undecided = [
            other
            for other in self._sends
            if other.key == sent.key and other.destinations == sent.destinations
            if other.client is not sent.client and other.request in other.client.pending
        ]
        for copy in copies:
            copy.threats += undecided
            copy.expected &= sent.mode != "keep" or not rivals
            copy.expected &= sent.mode != "keep" or not undecided
        for other in undecided:
            for copy in queue.copies:
                copy.expected &= copy.sent is not other or other.mode != "keep"
        self._sends.append(sent)
        if sent.mode != "keep":
            earlier = [copy for copy in rivals if copy.sent.precedes(sent) or copy.seen]
            sent.request.effects.append(lambda: self._supersede(queue, earlier))

    def _supersede(self, queue, copies):
        for copy in copies:
            if copy.queue is not queue:
                continue
            if (
                copy.delivery is None
                and not copy.chances
                and not self._ledger.may_have_expired(copy)
            ):
                self._ledger.remove(copy)
            else:
                copy.superseded = True

    def check(self, queue, waiting):
        if queue is not self._ledger.dead_letters and not self._ledger.profile.has("jobs"):
            keys = Counter(copy.sent.key for copy in waiting if copy.sent.key)
            assert max(keys.values(), default=1) == 1, f"{queue.address} has a unique key twice"
