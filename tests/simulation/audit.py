"""Compares the ledger with what an operator is shown, once the broker has come to rest."""

from collections import Counter

from tests.simulation import scenario
from tests.simulation.deliveries import SLACK
from tests.simulation.ledger import GONE, HELD, WAITING

# Seconds that the sweeps may take to find a delay's end, and a lifetime's.
DUE_WITHIN = 1.1
EXPIRED_WITHIN = 3.1
# Seconds that the checks may take to raise a warning, and to take it down.
WARNED_WITHIN = 5
CLEARED_WITHIN = 13


class Audit:
    def __init__(self, rig, ledger, referee, clients):
        self._rig = rig
        self._ledger = ledger
        self._profile = ledger.profile
        self._referee = referee
        self._clients = clients
        self._lines = {}  # each queue's ready copies, in the order shown
        self._shown = {}  # each copy's state

    def run(self):
        self._confirm_frames()
        listings = self._read_listings()
        self._check_absent(listings)
        for copy, state in self._shown.items():
            self._take_sighting(copy, state)
        self._forget_ended()
        for queue, line in self._lines.items():
            self._check_line(queue, line)
        for subscription in self._referee.subscriptions():
            if subscription.active:
                self._check_timeouts(subscription)
                self._check_served(subscription)
        if self._profile.has("warnings"):
            self._check_warnings()
        self._ledger.store_troubled = self._ledger.crashed = False

    def _confirm_frames(self):
        for client in self._clients:
            if client.failure is None:
                if not client.closing:
                    assert not any(each.receipted for each in client.pending), "a receipt is owed"
                self._referee.confirm(client, self._ledger.events)
            if client.closing and client.failure != "crash":
                assert client.closed, f"the connection of {client.name} stays open"
            assert client.closing or not client.mistaken, f"{client.name} is not told its mistake"

    # What is where

    def _read_listings(self):
        ledger, operations = self._ledger, self._rig.operations
        listings = {}
        for info in operations.queues(limit=1000).items:
            items = operations.messages(info.name, limit=1000, patience=60).items
            listings[info.destination] = items
            counts = Counter(item.state for item in items)
            true = counts["ready"], counts["in-flight"], counts["delayed"]
            assert (info.ready, info.in_flight, info.delayed) == true, f"{info} miscounts {true}"
            if (queue := ledger.queues.get(info.destination)) is None:
                continue
            assert queue.wanted, f"nobody asked for {queue.address}"
            assert queue.owner is None or not queue.owner.closing, f"{queue.address} stays"
            assert info.paused == queue.paused
            readers = [each for each in self._referee.subscriptions(queue.address) if each.active]
            assert info.consumers == len(readers), f"{info} miscounts its consumers"
            queue.exists = True
            self._lines[queue] = []
            for item in items:
                self._note(queue, item)
            self._check_limits(queue, items)
        return listings

    def _check_limits(self, queue, items):
        has, shown = self._profile.has, [copy for copy in self._shown if copy.queue is queue]
        waiting = [copy for copy in shown if self._shown[copy] != "in-flight"]
        self._ledger.unique_keys.check(queue, waiting)
        # A replacement is admitted in place of a waiting message, which may be delivered meanwhile.
        counted = waiting if has("drop oldest") else [c for c in shown if not c.sent.key]
        if queue.address == self._profile.limited:
            assert not self._ledger.exceeds_limits(counted), "the queue is over its limit"
            for item in items:
                scheduled = "AMQ_SCHEDULED_DELAY" in item.headers
                assert item.expires_at or scheduled or not has("ttl"), "ttl is not applied"

    def _note(self, queue, item):
        copy = self._ledger.find(queue.address, item.headers)
        assert copy not in self._shown, f"{copy} is there twice"
        assert item.size == copy.sent.size
        assert not self._ledger.crashed or copy.lasting, f"{copy} outlives a restart"
        self._ledger.confirm(copy)
        self._shown[copy] = item.state
        if "AMQ_SCHEDULED_DELAY" not in item.headers:
            copy.expires = item.expires_at
        if item.state == "ready":
            self._lines[queue].append(copy)

    def _check_absent(self, listings):
        ledger = self._ledger
        scheduled = {
            (int(item.headers["n"]), address.removeprefix("/scheduled")): int(
                item.headers.get("AMQ_SCHEDULED_FIRED", 0)
            )
            for address, items in listings.items()
            for item in items
            if "AMQ_SCHEDULED_DELAY" in item.headers
        }
        absent = []
        for copy in ledger.copies():
            places = (copy.queue.address, *copy.queue.topics)
            firings = [scheduled.get((copy.sent.n, place)) for place in places]
            if copy in self._shown:
                continue
            if any(firing is not None and firing <= copy.firing for firing in firings):
                # A schedule stands for the copies that it has yet to make.
                copy.sent.request.proved = True
                self._check_delay(copy)
            else:
                absent.append(copy)
        for copy in absent:
            self._draw_conclusions(copy)
        for copy in absent:
            assert GONE in ledger.fates(copy), f"{copy} is lost"
            if not copy.seen and copy.lasting and copy.sent.dedup_id and ledger.could_stay(copy):
                copy.sent.accepted = False
            ledger.remove(copy)

    def _draw_conclusions(self, absent):
        """If only a transaction's ACK explains that it has gone, all of that is committed."""
        ledger, answer = self._ledger, absent.delivery and absent.delivery.answer
        threats, absent.threats = absent.threats, []
        only_threat = len(threats) == 1 and absent.lasting and ledger.fates(absent) == {WAITING}
        absent.threats = threats
        if only_threat:
            threats[0].request.proved = True
        if answer and answer.transaction and answer.decided and answer.verb == "ack":
            lasted = absent.lasting or not self._ledger.crashed
            if lasted and self._ledger.stays(absent):
                assert not answer.request.refuted, f"{absent} is lost"
                answer.request.proved = True

    def _take_sighting(self, copy, state):
        ledger, delivery = self._ledger, copy.delivery
        if state == "in-flight":
            assert delivery and HELD in ledger.fates(copy), f"nobody holds {copy}"
            assert delivery.open and not delivery.client.closing, f"{copy} stays held"
            self._check_lease(delivery)
        else:
            ledger.come_back(copy)
            assert WAITING in ledger.fates(copy)
            copy.threats = []
        assert copy.duty is None or ledger.crashed, f"a job has left {copy}"
        copy.chances, copy.duty = {GONE} if ledger.may_be_dropped(copy) else set(), None
        ledger.note_age(copy)
        if state != "delayed" and copy.ready_since is None:
            copy.ready_since = ledger.now
        if ledger.crashed:
            copy.crashes, copy.aside_until = (copy.stored_crashes, copy.crashes[1]), 0
            copy.redelivered = copy.redelivered and None
        copy.stored_crashes = copy.crashes[0]
        if state == "delayed":
            assert copy.delayed, f"{copy} is delayed for no reason"
            self._check_delay(copy)
        elif state == "ready":
            early = ledger.now < copy.not_before - SLACK
            assert not early or ledger.may_have_expired(copy), f"{copy} is ready too soon"
            copy.delayed = copy.holds_group = False
            copy.visible = True
            self._check_expiry(copy)

    def _check_lease(self, delivery):
        if delivery.lease_from is None:
            return
        if delivery.lease_by is None or self._ledger.store_troubled:
            delivery.lease_by = self._ledger.now
        deadline = max(delivery.lease_by, self._ledger.running_since) + 2 * scenario.LEASE + 1
        assert self._ledger.now <= deadline, f"the lease on {delivery.copy} never runs out"

    def _check_delay(self, copy):
        ledger = self._ledger
        put_off = ledger.store_troubled or (ledger.crashed and copy.firing)
        if copy.due_by is None or put_off:
            copy.due_by = ledger.now + copy.longest_delay + DUE_WITHIN + 5 * bool(put_off)
        assert ledger.now <= copy.due_by, f"{copy} is still delayed"

    def _check_expiry(self, copy):
        ledger = self._ledger
        if copy.expires is None or copy.expires > self._rig.wall:
            copy.expired_since = None
        elif copy.expired_since is None or ledger.store_troubled or ledger.crashed:
            copy.expired_since = ledger.now
        else:
            assert ledger.now <= copy.expired_since + EXPIRED_WITHIN, f"{copy} does not expire"

    def _forget_ended(self):
        self._clients[:] = [client for client in self._clients if not client.closing]
        for client in self._clients:
            for name, subscription in list(client.subscriptions.items()):
                subscription.deliveries = [each for each in subscription.deliveries if each.open]
                if subscription.leaving and not subscription.deliveries:
                    del client.subscriptions[name]
        for queue in self._ledger.queues.values():
            queue.groups = {name: each for name, each in queue.groups.items() if each[0].active}

    def _check_line(self, queue, line):
        ledger = self._ledger
        for place, copy in enumerate(line):
            for earlier in line[:place]:
                assert not ledger.precedes(copy, earlier), f"{copy} is behind {earlier}"
        now = ledger.tick()
        for place, copy in enumerate(line):
            copy.listed = now, place

    def _check_warnings(self):
        """Nothing is overdue without a warning, and a healthy queue has none."""
        ledger, warnings = self._ledger, self._rig.operations.warnings(limit=1000).items
        for queue in self._lines:
            kinds = {each.kind for each in warnings if each.destination == queue.address}
            since = [copy.ready_since for copy in queue.copies if copy.ready_since is not None]
            overdue = min(since, default=ledger.now) + scenario.MAX_WAIT + WARNED_WITHIN
            if ledger.now > max(overdue, ledger.running_since + WARNED_WITHIN):
                assert kinds, f"{queue.address} has an overdue message, and no warning"
            if max(queue.last_old, ledger.running_since) + CLEARED_WITHIN < ledger.now:
                assert not kinds, f"{queue.address} is healthy, but has the warning {kinds}"

    # Whether anybody is kept waiting

    def _check_timeouts(self, subscription):
        now = self._ledger.now
        for pull in subscription.pulls:
            pull.ends_by = pull.ends_by or now + pull.timeout + SLACK
            assert now <= pull.ends_by or subscription.client.backed_up, "a pull never ends"
        limited = self._ledger.queues[self._profile.limited]
        held = [each for each in subscription.deliveries if each.queue is limited]
        if not held or not self._profile.has("ack timeout") or self._ledger.store_troubled:
            subscription.silent_since = None
        elif subscription.silent_since is None:
            subscription.silent_since = now
        else:
            deadline = subscription.silent_since + 2 * scenario.ACK_TIMEOUT + SLACK
            assert now <= deadline, f"{subscription.id} is not timed out"

    def _check_served(self, subscription):
        """No message waits that a consumer could take."""
        if subscription.client.backed_up or (subscription.prefetch == 0 and not subscription.pulls):
            return
        for address in subscription.sources:
            if self._referee.rested_at(subscription, address) > self._ledger.now - SLACK:
                continue
            if subscription.on_topics:
                waiting = [
                    sent
                    for sent, topic in subscription.owed
                    if topic == address and (sent, topic) not in subscription.heard
                    if sent.request.confirmed and sent.expires is None
                ]
            else:
                queue = self._ledger.queues[address]
                waiting = [copy.sent for copy in self._takeable(subscription, queue)]
            if waiting:
                assert not subscription.fits(subscription.unanswered, self._largest()), (
                    f"message {waiting[0].n} waits in {address} while {subscription.id} has room"
                )

    def _largest(self):
        """A large message at the head of a line may keep the smaller ones waiting."""
        return max(sent.size for sent in self._ledger.sent.values())

    def _takeable(self, subscription, queue):
        ledger, line = self._ledger, self._lines.get(queue, [])
        rivals = [each for each in self._referee.subscriptions(queue.address) if each.active]
        exclusives = [each for each in rivals if each.exclusive]
        chosen = exclusives in ([], [subscription]) or queue.exclusive is subscription
        suspects = [copy for copy in queue.copies if ledger.is_suspect(copy, surely=False)]
        if queue.paused or not chosen:
            return []
        if suspects and subscription.client.deliveries_from(queue):
            return []
        if self._profile.has("first page only"):
            line = line[:1]
        takeable = set(self._referee.open_to(subscription, queue))
        if not any(client.deliveries_from(queue) for client in self._clients):
            # No connection has messages to finish first, so a suspect has nothing to wait for.
            takeable.update(
                copy
                for copy in suspects
                if subscription.selects(copy.sent) and ledger.stays(copy)
                if copy.sent.group is None and copy.aside_until < ledger.now
            )
        return [copy for copy in line if copy in takeable]
