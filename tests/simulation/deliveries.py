"""Judges each frame that the broker writes, by what its clients know at that moment."""

from tests.simulation import scenario
from tests.simulation.clients import Answer, Delivery
from tests.simulation.ledger import HELD, REJECTED, RETURNED

# Seconds by which a timer may ring early, or a rate make up for one that rang late.
SLACK = 0.011


class Referee:
    def __init__(self, ledger, clients):
        self._ledger = ledger
        self._profile = ledger.profile
        self._clients = clients
        self.wall = 0

    def subscriptions(self, address=None):
        return [
            subscription
            for client in self._clients
            for subscription in client.subscriptions.values()
            if address is None or address in subscription.sources
        ]

    def watch_leases(self):
        """From the moment that a lease may have run out, its message may be anywhere."""
        for subscription in self.subscriptions() if self._profile.has("leases") else ():
            for delivery in subscription.deliveries:
                if delivery.lease_from is None or delivery.lapse is not None:
                    continue
                if (end := delivery.lease_from + scenario.LEASE) <= self._ledger.now + SLACK:
                    request = subscription.request
                    delivery.lapse = Answer("nack", request, end, reason="lease expired")
                    groups, group = delivery.queue.groups, delivery.sent.group
                    if group in groups:
                        groups[group] = groups[group][0], False

    # Receipts and errors

    def confirm(self, client, upto):
        while client.pending and client.pending[0].written <= upto:
            request = client.pending.popleft()
            assert not request.refuted, f"{client.name} has a receipt for what did not happen"
            request.confirmed = self._ledger.tick()
            for effect in request.effects:
                effect()

    def receipt(self, client, headers):
        number = int(headers["receipt-id"])
        request = next((each for each in client.pending if each.written == number), None)
        assert request is not None, "a receipt is late"
        if request.on_receipt is not None:
            request.on_receipt(headers)
        self.confirm(client, number)

    def failing(self, client, reason):
        """Only a client's own mistake, a limit or an operator may end its connection."""
        ledger = self._ledger
        if "not stored" in reason or "the store is full" in reason:
            kind, deserved = "full", ledger.store_troubled
        elif "is full: max_" in reason:
            kind, deserved = "full", self._may_be_full(client)
        elif "ack_timeout" in reason:
            kind, deserved = "lost", self._may_time_out(client)
        elif "by an operator" in reason:
            kind, deserved = "orderly", True
        else:
            kind, deserved = "lost", client.mistaken and "whole number" in reason
        assert deserved, f"{client.name} is closed through no fault of its own: {reason}"
        if client.failure not in (None, kind):
            client.left = client.failure
        client.failure = kind

    def _may_be_full(self, client):
        """What a transaction acknowledges makes room for what it sends."""
        queue = self._ledger.queues[self._profile.limited]
        copies = list(queue.copies)
        sending = {copy.sent.request for copy in copies if copy.sent.request in client.pending}
        if len(sending) == 1:
            for delivery in client.deliveries_from(queue):
                answer = delivery.answer
                counts = answer and answer.verb == "ack" and delivery.lapse is None
                if counts and answer.request in sending:
                    copies = [copy for copy in copies if copy is not delivery.copy]
        returning = [copy for copy in self._ledger.dead_letters.copies if copy.chances]
        if self._profile.has("drop oldest"):
            too_large = (copy.sent.size > scenario.MAX_BYTES for copy in copies)
            return self._profile.has("max bytes") and any(too_large)
        return bool(sending) and self._ledger.exceeds_limits(copies + returning)

    def _may_time_out(self, client):
        return self._profile.has("ack timeout") and any(
            delivery.queue is self._ledger.queues[self._profile.limited]
            and delivery.at + scenario.ACK_TIMEOUT - SLACK <= self._ledger.now
            for subscription in client.subscriptions.values()
            for delivery in subscription.deliveries
        )

    # Messages

    def message(self, client, headers, body):
        subscription = client.subscriptions[headers["subscription"]]
        ending = subscription.ending
        assert ending is None or not ending.confirmed, "a message follows UNSUBSCRIBE's receipt"
        if headers.get("pull") == "end":
            self._end_pull(subscription, int(headers["pull-count"]))
            return
        assert not client.backed_up, f"{client.name} is given more while its socket is backed up"
        assert subscription.request.confirmed, "a message comes before SUBSCRIBE's receipt"
        source = self._source(subscription, headers["destination"])
        if subscription.on_topics:
            sent, copy = self._from_topic(subscription, source, headers), None
        else:
            copy = self._from_queue(subscription, source, headers)
            sent = copy.sent
        assert body == sent.body, f"message {sent.n} has the wrong body"
        assert subscription.selects(sent), f"message {sent.n} is not for {subscription.id}"
        self._check_flow(subscription, source, sent)
        queue, now = copy and copy.queue, self._ledger.now
        delivery = Delivery(subscription, sent, copy, queue, headers.get("ack"), now)
        if subscription.ack == "auto":
            delivery.answer = Answer("auto", None, now)
        else:
            tokens = [each.token for each in subscription.deliveries if each.open]
            assert delivery.token not in tokens, "two deliveries have one ack id"
        if copy is not None:
            self._check_isolation(delivery)
            if subscription.lease and subscription.ack != "auto":
                delivery.lease_from = delivery.lease_by = now
            copy.delivery = delivery
        subscription.deliveries.append(delivery)

    def _source(self, subscription, destination):
        others = ("/durable/", "/remote-temp-", scenario.BOUND, scenario.NAMED)
        if subscription.sources[0].startswith(others):
            return subscription.sources[0]
        assert destination in subscription.sources, f"{subscription.id} reads no {destination}"
        return destination

    def _from_topic(self, subscription, topic, headers):
        sent = self._ledger.sent[int(headers["n"])]
        assert topic in sent.destinations
        assert (sent, topic) not in subscription.heard, f"message {sent.n} comes twice"
        assert sent.expires is None or sent.expires > self.wall, f"message {sent.n} has expired"
        if sent.delay is None:
            confirmed = sent.request.confirmed
            assert confirmed is None or confirmed > subscription.request.written, "it is too old"
            for later, source in subscription.heard:
                overtaken = source == topic and later.delay is None and sent.precedes(later)
                assert not overtaken, f"message {later.n} has overtaken message {sent.n}"
        else:
            assert self._ledger.now >= sent.at + sent.delay - SLACK, f"message {sent.n} is early"
        subscription.heard[sent, topic] = None
        return sent

    def _from_queue(self, subscription, address, headers):
        ledger = self._ledger
        copy = ledger.find(address, headers)
        queue = copy.queue
        ledger.confirm(copy)
        ledger.come_back(copy)
        assert not queue.paused, f"{copy} is delivered though the queue is paused"
        assert ledger.now >= copy.not_before - SLACK, f"{copy} comes before its delay is over"
        assert not 0 < int(headers["expires"]) / 1000 <= self.wall - 0.001, f"{copy} has expired"
        reason = headers.get("stompbroker.failure-reason", "")
        assert copy.reason in (None, reason), f"{copy} has the wrong failure reason"
        assert copy.redelivered in (None, "redelivered" in headers), f"{copy}: wrong `redelivered`"
        self._check_exclusivity(subscription, queue)
        if copy.sent.group is not None:
            self._check_group(subscription, copy)
        # A suspect is chosen when its turn comes, and then waits until it can go alone.
        for other in () if ledger.is_suspect(copy, False) else self.open_to(subscription, queue):
            ahead = other is not copy and ledger.precedes(other, copy)
            assert not ahead, f"{copy} has overtaken message {other.sent.n}"
        if subscription.destination == scenario.PATTERN:
            self._check_merging(subscription, copy)
        # The broker has committed whatever made it wait, and will not take that back.
        copy.delayed = copy.holds_group = False
        copy.not_before, copy.duty, copy.expired_since = 0, None, None
        return copy

    def open_to(self, subscription, queue):
        """The copies that this subscription could have, if they are in the queue yet."""
        ledger = self._ledger
        uncertain = {
            copy.sent.group
            for copy in queue.copies
            if ledger.may_be_set_aside(copy) or self._may_hold_group(copy)
        }
        for copy in queue.copies:
            group = copy.sent.group
            if copy.delivery or copy.delayed or not ledger.stays(copy):
                continue
            if ledger.may_be_set_aside(copy) or not subscription.selects(copy.sent):
                continue
            if group is None or (group not in uncertain and self.may_take(subscription, copy)):
                yield copy

    def _may_hold_group(self, copy):
        if (delivery := copy.delivery) is None:
            return copy.delayed and copy.nacks[1] > 0
        return (
            delivery.client.closing
            or delivery.lapse
            or (delivery.answer and delivery.answer.verb == "nack")
        )

    def may_take(self, subscription, grouped):
        """Whether the group is surely free, or this subscription's."""
        owner, surely = grouped.queue.groups.get(grouped.sent.group, (subscription, True))
        return owner is subscription and (surely or not self._profile.has("leases"))

    def _check_exclusivity(self, subscription, queue):
        if subscription.exclusive:
            before, queue.exclusive = queue.exclusive, subscription
            assert before in (None, subscription) or before.leaving, "two exclusive consumers"
        else:
            rivals = self.subscriptions(queue.address)
            assert not any(rival.exclusive and rival.active for rival in rivals), (
                f"{subscription.id} is served beside an exclusive consumer"
            )

    def _check_group(self, subscription, copy):
        ledger, queue, group = self._ledger, copy.queue, copy.sent.group
        owner, surely = queue.groups.get(group, (subscription, True))
        assert owner is subscription or owner.leaving or not surely, (
            f"{copy} goes to {subscription.id}, but its group is {owner.id}'s"
        )
        for other in queue.copies:
            if other is copy or other.sent.group != group or not ledger.stays(other):
                continue
            if ledger.precedes(other, copy):
                assert not self._must_go_first(other, subscription), (
                    f"{copy} has overtaken message {other.sent.n} of its group"
                )
        # An exclusive consumer frees the groups of the others when it takes over.
        rivals = [each for each in self.subscriptions(queue.address) if each is not subscription]
        lapsing = any(each.lapse for each in subscription.deliveries)
        queue.groups[group] = subscription, not (lapsing or any(each.exclusive for each in rivals))
        if copy.sent.closes_group:
            del queue.groups[group]

    def _must_go_first(self, copy, subscription):
        ledger, delivery = self._ledger, copy.delivery
        if delivery is None:
            ready = not copy.delayed and subscription.selects(copy.sent)
            return ready or (copy.holds_group and subscription.selects(copy.sent))
        fates = ledger.fates(copy) - {HELD}
        if delivery.subscription is subscription:
            # At prefetch 1 the broker has acted on the NACK, or there would be no room.
            rejected = fates == {REJECTED} and not (delivery.answer and delivery.answer.transaction)
            return rejected and subscription.prefetch == 1 and ledger.group_waits_for(copy)
        # When an owner leaves, what it held is back before its groups pass on.
        owner, surely = copy.queue.groups.get(copy.sent.group, (None, False))
        owned = surely and owner is delivery.subscription and delivery.answer is None
        plain = not self._profile.has("priorities") and owned
        return plain and fates == {RETURNED} and subscription.selects(copy.sent)

    def _check_merging(self, subscription, copy):
        """A wildcard consumer of virtual topics is served in the order first sent."""
        features = ("priorities", "groups", "exclusivity", "operators", "byte windows", "poison")
        if any(map(self._profile.has, (*features, "first page only"))) or not copy.in_place:
            return
        for address in subscription.sources:
            for other in self.open_to(subscription, self._ledger.queues[address]):
                ahead = other.in_place and other.expected and other.sent.precedes(copy.sent)
                assert not ahead, f"{copy} has overtaken {other}"

    def _check_isolation(self, delivery):
        copy = delivery.copy
        others = [
            each for each in delivery.client.deliveries_from(copy.queue) if each.surely_unsettled
        ]
        assert not any(each.alone for each in others), f"{copy} joins a suspect message"
        if delivery.answer is None and self._ledger.is_suspect(copy, surely=True):
            assert not others, f"{copy} is a suspect, but is not delivered alone"
            delivery.alone = True

    # Flow control

    def _check_flow(self, subscription, source, sent):
        assert subscription.fits(subscription.unanswered, sent.size), (
            f"the window of {subscription.id} is overfull"
        )
        if subscription.prefetch == 0:
            assert subscription.pulls, f"{subscription.id} is not pulling"
            pull = subscription.pulls[0]
            pull.received += 1
            assert pull.received <= pull.count, "a pull gets more than it asked for"
        assert self._ledger.now >= self.rested_at(subscription, source) - SLACK, (
            f"{subscription.id} is served faster than its rate"
        )
        subscription.last_delivery[source] = self._ledger.now

    def rested_at(self, subscription, source):
        """When its rate lets it have the next message from there."""
        last = subscription.last_delivery
        if subscription.max_rate and last:
            return max(last.values()) + 1 / subscription.max_rate
        if self._profile.policy_rate and source == self._profile.limited and source in last:
            return last[source] + 1 / scenario.MAX_RATE
        return 0

    def _end_pull(self, subscription, count):
        assert subscription.pulls, "a pull ends that nobody began"
        pull = subscription.pulls.popleft()
        assert count == pull.received, "pull-count is wrong"
        features = ("exclusivity", "rates", "poison", "byte windows", "first page only", "groups")
        if count or subscription.pulls or any(map(self._profile.has, features)):
            return
        for queue in filter(None, map(self._ledger.queues.get, subscription.sources)):
            if not queue.paused and queue.undisturbed_since < pull.request.written:
                for copy in self.open_to(subscription, queue):
                    there = copy.listed and copy.listed[0] < pull.request.written
                    assert not there or copy.redelivered is not False, f"a pull misses {copy}"
