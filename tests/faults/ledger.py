"""What the clients were told before a crash, and whether the store bears it out."""

from collections import Counter


class Ledger:
    """An entry is a message's text in one book: the queues among which it may be moved."""

    def __init__(self):
        self.sent = set()
        self.stored = set()  # receipted, or seen delivered
        self.aborted = set()
        self.acking = set()  # perhaps gone
        self.acked = set()
        self.retried = set()
        self.moved = {}  # to the destination where a receipt has put it
        self.groups = []  # entries that stand or fall together

    def sending(self, entries):
        self.sent.update(entries)
        self.groups.append(set(entries))

    def audit(self, found):
        """`found` is every message left after the crash, as pairs of entry and frame."""
        counts = Counter(entry for entry, _ in found)
        left = set(counts)
        assert not {entry for entry in left if counts[entry] > 1}, "stored twice"
        assert not left - self.sent, "never sent"
        assert not self.stored - self.acking - left, "lost"
        assert not self.acked & left, "back after a receipted ACK"
        committed = left | self.stored
        assert not self.aborted & committed, "sent in an aborted transaction"
        halves = [group for group in self.groups if group & committed and group - committed]
        assert not halves, "half of a transaction"
        for entry, message in found:
            headers = message.headers
            if entry in self.moved:
                assert headers["destination"] == self.moved[entry], f"{entry} was not moved"
            elif entry in self.retried and "dlqDeliveryFailureCause" not in headers:
                assert headers.get("redelivered") == "true", f"{entry} lost its NACK"
