"""Every message that was sent, and what may have become of each of its copies."""

from dataclasses import dataclass, field
from math import inf

from tests.simulation import scenario
from tests.simulation.jobs import Dedup, UniqueKeys
from tests.simulation.scenario import DEAD_LETTERS, PARKED, SELECTORS

# A copy's possible fates. RETURNED and REJECTED are WAITING again, by way of its consumer.
WAITING, HELD, RETURNED, REJECTED = "waiting", "held", "returned", "rejected"
GONE, DEAD, MOVED, RETRIED = "gone", "dead-lettered", "moved", "retried"
COOLDOWN = 1.01


@dataclass(eq=False)
class Sent:
    n: int
    client: object
    destinations: tuple
    color: str
    weight: int
    size: int
    persistent: bool | None = None
    priority: int = 4
    group: str | None = None
    closes_group: bool = False
    expires: float | None = None
    delay: float | None = None
    repeats: int = 0
    dedup_id: str | None = None
    key: str | None = None
    mode: str = "replace"
    transacted: bool = False
    accepted: bool | None = None  # of one with a dedup id, once that is known
    accepted_by: float | None = None
    request: object = None  # the SEND, or its COMMIT
    at: float = 0
    id: str | None = None

    @property
    def body(self):
        return str(self.n).encode().ljust(self.size)

    def precedes(self, other):
        """Whether it surely entered its queues first, given that the other one has."""
        if self.client is other.client and self.client.failure is None:
            return (self.request.written, self.n) < (other.request.written, other.n)
        confirmed = self.request.confirmed
        return confirmed is not None and confirmed < other.request.written


@dataclass(eq=False)
class Queue:
    address: str
    topics: tuple = ()  # that feed it
    selector: str | None = None
    owner: object = None  # of a temporary queue
    wanted: bool = True  # somebody has asked for it, so it may exist
    exists: bool = True
    paused: bool = False
    undisturbed_since: int = 0  # when it was last resumed
    copies: list = field(default_factory=list)
    groups: dict = field(default_factory=dict)  # the last taker of each, and if it surely owns it
    exclusive: object = None
    last_old: float = -inf  # when it may last have had a message older than `max_wait`

    @property
    def name(self):
        _, prefix, rest = self.address.split("/", 2)
        return rest if prefix == "queue" else f"{prefix},{rest}"


@dataclass(eq=False)
class Copy:
    sent: Sent
    queue: Queue
    expected: bool  # its queue surely existed when it was sent
    firing: int = 0
    seen: bool = False
    origin: Queue | None = None  # of a dead letter
    lasting: bool = True  # over a restart
    expires: float | None = None
    delivery: object = None
    redelivered: bool | None = False
    chances: set = field(default_factory=set)  # fates that a job or a doubt has made possible
    threats: list = field(default_factory=list)  # sends with its unique key that may replace it
    superseded: bool = False
    reason: str | None = ""  # of its last NACK; None if that is not known
    ready_since: float | None = None  # it has been ready or held at least since then
    duty: str | None = None  # the fate that a job owes it
    # These two pairs are the least and the most that the broker may have counted.
    nacks: tuple = (0, 0)
    crashes: tuple = (0, 0)
    stored_crashes: int = 0
    delayed: bool = False  # it may be
    not_before: float = 0
    longest_delay: float = 0
    due_by: float | None = None
    holds_group: bool = False  # it waits for a retry, and so does the rest of its group
    aside_until: float = 0
    expired_since: float | None = None
    in_place: bool = True  # it has the place in line that its SEND gave it
    joined: int = 0  # no earlier than this did it take its present place
    listed: tuple | None = None  # when it was last seen in line, and at which place
    visible: bool = False  # it is surely open to consumers, unless it is held

    @property
    def sure(self):
        return self.seen or (self.expected and self.sent.request.happened)

    def __str__(self):
        return f"message {self.sent.n} in {self.queue.address}"


class Ledger:
    def __init__(self, profile):
        self.profile = profile
        self.sent = {}
        self.departed = set()  # copies that have left a queue
        self.events = 0  # a clock that moves with everything that happens
        self.now = self.latest_wall = 0
        self.store_troubled = False  # since the last audit
        self.crashed = False  # likewise
        self.wall = 0
        self.running_since = 0  # with no restart and no stall
        self.dedup, self.unique_keys = Dedup(self), UniqueKeys(self)
        self.queues = {address: Queue(address) for address in (*scenario.QUEUES, PARKED)}
        self.dead_letters = self.queues[DEAD_LETTERS] = Queue(DEAD_LETTERS)
        for address, topic in zip(scenario.CONSUMER_QUEUES, scenario.VIRTUAL_TOPICS, strict=True):
            self.queues[address] = Queue(address, (topic,), wanted=False, exists=False)
        if profile.has("bindings"):
            self.queues[scenario.BOUND] = Queue(scenario.BOUND, scenario.TOPICS)
        named = Queue(scenario.NAMED, scenario.TOPICS, wanted=False, exists=False)
        self.queues[named.address] = named
        for name, (destination, selector) in scenario.DURABLES.items():
            topics = scenario.WILDCARDS.get(destination, (destination,))
            address = f"/durable//{name}"
            self.queues[address] = Queue(address, topics, selector, wanted=False, exists=False)

    def tick(self):
        self.events += 1
        return self.events

    def copies(self):
        return [copy for queue in self.queues.values() for copy in queue.copies]

    # Sending

    def enter(self, sent, request):
        """Its SEND, or the COMMIT of that, has been written."""
        sent.request, sent.at = request, self.now
        self.sent[sent.n] = sent
        for address in sent.destinations:
            for queue in self.queues.values():
                fed = address in queue.topics and SELECTORS[queue.selector](sent)
                if fed or queue.address == address:
                    firings = range(0 if sent.mode == "cancel" else sent.repeats + 1)
                    copies = [self._add(sent, queue, firing) for firing in firings]
                    if sent.dedup_id is not None:
                        self.dedup.enter(sent, copies)
                    if sent.key is not None:
                        self.unique_keys.enter(sent, queue, copies)

    def _add(self, sent, queue, firing):
        copy = Copy(sent, queue, queue.exists, firing, joined=sent.request.written)
        copy.lasting = sent.persistent is not False and queue.owner is None
        copy.expires = sent.expires or self._end_of_ttl(queue)
        if sent.delay is not None:
            copy.in_place = False
            self._delay(copy, self.now, sent.delay * (firing + 1), sent.delay * (firing + 1))
        elif not queue.exists:
            sent.request.effects.append(lambda: queue.wanted or self.remove(copy))
        self._join(copy, queue)
        return copy

    def _end_of_ttl(self, queue):
        """The earliest that it can be. An audit finds the true time."""
        limited = queue.address == self.profile.limited and self.profile.has("ttl")
        return self.wall + scenario.TTL - 0.002 if limited else None

    def _join(self, copy, queue):
        queue.copies.append(copy)
        drops = self.profile.has("drop oldest") and queue.address == self.profile.limited
        if drops and self.exceeds_limits(queue.copies + self.dead_letters.copies):
            for each in queue.copies:
                each.chances.add(GONE)

    def exceeds_limits(self, copies):
        has, size = self.profile.has, sum(copy.sent.size for copy in copies)
        too_many = has("max length") and len(copies) > scenario.MAX_LENGTH
        return too_many or (has("max bytes") and size > scenario.MAX_BYTES)

    def may_be_dropped(self, copy):
        queue = copy.queue
        drops = self.profile.has("drop oldest") and queue.address == self.profile.limited
        return drops and self.exceeds_limits(queue.copies)

    def note_age(self, copy):
        if self.now >= copy.sent.at + scenario.MAX_WAIT - 0.1:
            copy.queue.last_old = self.now

    def _delay(self, copy, since, least, most):
        copy.delayed, copy.visible, copy.due_by = True, False, None
        copy.ready_since = None
        copy.not_before, copy.longest_delay = since + least, most

    def remove(self, copy):
        if copy in copy.queue.copies:
            copy.queue.copies.remove(copy)
            self.departed.add(copy)
            self.note_age(copy)
        copy.delivery = None

    # Fates

    def fates(self, copy):
        """All that may have become of a copy since it was last seen."""
        fates = copy.chances | ({WAITING} if copy.delivery is None else self._if_delivered(copy))
        if self.may_have_expired(copy) and not fates.isdisjoint((WAITING, RETURNED, REJECTED)):
            asked = copy.sent.persistent and copy.queue.owner is None
            fates.add(DEAD if asked and not self.profile.has("rabbitmq") else GONE)
        if not fates.isdisjoint((WAITING, RETURNED, REJECTED)):
            if copy.threats or copy.superseded:
                fates.add(GONE)
            if copy.superseded:
                fates -= {WAITING, RETURNED, REJECTED}
        owner = copy.queue.owner
        if not copy.sure or (owner is not None and owner.closing):
            fates.add(GONE)
        return {GONE} if self.crashed and not copy.lasting else fates

    def may_have_expired(self, copy):
        return copy.expires is not None and copy.expires <= self.latest_wall + 0.001

    def _if_delivered(self, copy):
        delivery = copy.delivery
        answer, client = delivery.answer, delivery.client
        if answer is not None and answer.verb == "auto":
            return {GONE, RETURNED} if self.crashed else {GONE}
        fates = {HELD} | (self.if_answered(copy, delivery.lapse) if delivery.lapse else set())
        if answer is not None and answer.decided:
            if not answer.request.refuted:
                fates |= self.if_answered(copy, answer)
            if client.failure is None or answer.request.proved:
                return fates
        if delivery.may_be_unsubscribed:
            fates.add(RETURNED)
        if client.closing:
            fates |= self._if_closed(copy, delivery)
        return fates

    def if_answered(self, copy, answer):
        if answer.verb == "ack":
            return {GONE}
        if answer.plain:
            return {RETURNED if answer.verb == "nack" else GONE}
        if copy.queue is self.dead_letters:
            return {REJECTED}
        if answer.verb == "reject":
            return {DEAD}
        retries = len(self.profile.retry_delays)
        return {REJECTED if nacks < retries else DEAD for nacks in copy.nacks}

    def _if_closed(self, copy, delivery):
        """A loss dead-letters a message only at `max_crashes`, and only if it was held alone."""
        client, (least, most) = delivery.client, copy.crashes
        others = [each for each in client.deliveries_from(copy.queue) if each is not delivery]
        if not self.counts_crashes(copy) or any(each.surely_unsettled for each in others):
            return {RETURNED}
        if not client.may_be_lost or most + 1 < self.profile.max_crashes:
            return {RETURNED}
        doubt = others or self.store_troubled or least + 1 < self.profile.max_crashes
        return {DEAD, RETURNED} if doubt or not self._surely_charged(delivery) else {DEAD}

    def _surely_charged(self, delivery):
        return delivery.client.surely_lost and delivery.surely_unsettled

    def counts_crashes(self, copy):
        return copy.queue is not self.dead_letters and copy.queue.owner is None

    def is_suspect(self, copy, surely):
        crashes = copy.crashes[0 if surely else 1]
        return self.counts_crashes(copy) and crashes >= max(1, self.profile.max_crashes - 1)

    def may_be_set_aside(self, copy):
        return self.is_suspect(copy, surely=False) or copy.aside_until > self.now

    # Sightings

    def find(self, address, headers):
        """The copy that a client or an operator has been shown, and its fate."""
        n, queue = int(headers["n"]), self.queues[address]
        job, _, firing = headers["message-id"].partition("-")[2].partition("-")
        sent, firing = self.sent.get(n), int(firing or headers.get("AMQ_SCHEDULED_FIRED", 0))
        assert sent is not None, f"message {n} shows in {address}, but was never sent or committed"
        assert sent.id in (None, job), f"message {n} has changed its id"
        sent.id = job
        origin = None
        if queue is self.dead_letters:
            origin = self.queues[
                headers.get("original-subscription", headers["original-destination"])
            ]
        for copy in self.copies():
            if copy.sent is sent and copy.firing == firing:
                if copy.queue is queue and copy.origin is origin:
                    return copy
                if self._follow(copy, queue, origin):
                    return copy
        raise AssertionError(f"message {n} is in {address}, which it has left or never entered")

    def _follow(self, copy, queue, origin):
        """Move the copy there, if it may have got there."""
        fates, parked = self.fates(copy), self.queues[PARKED]
        if queue is copy.origin and RETRIED in fates:
            self.relocate(copy, queue)
        elif queue is parked and MOVED in fates:
            self.relocate(copy, parked)
        elif (origin is copy.queue and DEAD in fates) or (
            origin is parked and MOVED in fates and DEAD in fates
        ):
            self.relocate(copy, queue, origin)
        else:
            return False
        return True

    def relocate(self, copy, queue, origin=None):
        moved = queue.address == PARKED
        self.remove(copy)
        copy.queue, copy.origin, copy.seen = queue, origin, True
        copy.in_place = copy.visible = copy.holds_group = False
        copy.joined, copy.listed, copy.duty, copy.chances = 0, None, None, set()
        copy.nacks, copy.crashes, copy.stored_crashes = (0, 0), (0, 0), 0
        copy.lasting &= queue.owner is None
        copy.aside_until, copy.ready_since, copy.reason = 0, None, None
        copy.threats, copy.superseded = [], False
        if moved:
            # It may have been rejected just before the move, and then keeps its delay.
            copy.redelivered, copy.delayed, copy.due_by = None, True, None
            copy.longest_delay = max(copy.longest_delay, *scenario.RETRY_DELAYS)
        else:
            copy.redelivered, copy.delayed, copy.not_before, copy.expires = False, False, 0, None
            copy.expires = self._end_of_ttl(queue) and 1
        self._join(copy, queue)

    def confirm(self, copy):
        """It has been seen, so all that was sent with it is there too."""
        request = copy.sent.request
        assert not request.refuted, f"{copy} is there, but not the rest of its transaction"
        copy.seen = request.proved = True
        if copy.sent.dedup_id is not None:
            self.dedup.accepted(copy.sent)

    def come_back(self, copy):
        """It has been seen waiting, or with another consumer."""
        if (delivery := copy.delivery) is None:
            assert not copy.superseded, f"{copy} is there, though it was replaced"
            return
        ways = self.fates(copy) & {RETURNED, REJECTED}
        holder, answer = delivery.client.name, delivery.answer
        state = "has settled it" if answer and answer.decided else "still holds it"
        assert ways, f"{copy} is back, though {holder} {state}, or it should be dead-lettered"
        if answer and answer.plain and answer.verb == "nack" and answer.decided:
            # Whether it came back by its NACK or with its connection, it is in its place.
            if delivery.lapse:
                self._give_back_somehow(copy, delivery, set())
            else:
                self.give_back(copy, delivery)
            return
        if delivery.lapse and (answer or ways != {REJECTED}):
            self._give_back_somehow(copy, delivery, set())
            return
        answer = answer or delivery.lapse
        if ways == {REJECTED}:
            self.reject(copy, answer)
            return
        if REJECTED in ways:
            nacks = copy.nacks[0]
            self.reject(copy, answer)
            copy.nacks, copy.not_before, copy.joined = (nacks, copy.nacks[1]), 0, 0
            copy.holds_group = copy.in_place = False
            copy.listed = copy.reason = None
        elif answer is not None and answer.transaction and answer.decided:
            answer.request.refuted = True
        self.give_back(copy, delivery)

    def _give_back_somehow(self, copy, delivery, chances):
        """Its lease may have run out before whatever else its consumer did."""
        (least, most), client = copy.crashes, delivery.client
        copy.chances |= chances | (self.if_answered(copy, delivery.lapse) - {REJECTED})
        self._delay(copy, 0, 0, max(scenario.RETRY_DELAYS))
        copy.nacks, copy.crashes = (copy.nacks[0], copy.nacks[1] + 1), (least, most + 1)
        copy.delivery = copy.redelivered = copy.listed = copy.reason = None
        copy.holds_group, copy.in_place, copy.joined = False, False, 0
        if client.failure == "full":
            copy.aside_until = self.now + COOLDOWN

    def give_back(self, copy, delivery):
        client, (least, most) = delivery.client, copy.crashes
        copy.crashes = least + self._surely_charged(delivery), most + client.may_be_lost
        copy.delivery, copy.redelivered = None, None if self.crashed else True
        if client.failure == "full":
            copy.aside_until = self.now + COOLDOWN

    def reject(self, copy, answer):
        delays = self.profile.retry_delays
        if copy.queue is self.dead_letters:
            possible = [max([1, *delays[-1:]])]
        else:
            possible = delays[copy.nacks[0] : copy.nacks[1] + 1]
        if answer.delay is not None:
            possible = [max(answer.delay, copy.queue is self.dead_letters)]
        copy.reason = answer.reason or ""
        self._delay(copy, answer.at, min(possible), max(possible))
        copy.nacks = copy.nacks[0] + 1, copy.nacks[1] + 1
        copy.delivery, copy.redelivered = None, True
        copy.holds_group = self.group_waits_for(copy)
        if self.group_waits_for(copy) and copy.expires is not None:
            copy.not_before = 0  # its group waits no longer than its lifetime
        if not copy.holds_group:
            copy.in_place, copy.listed, copy.joined = False, None, answer.frame.written

    def group_waits_for(self, copy):
        in_order = self.profile.groups_wait and copy.queue is not self.dead_letters
        return in_order and copy.sent.group is not None

    # Confirmations

    def answered(self, delivery, answer):
        """An ACK or NACK has surely taken effect."""
        subscription, copy = delivery.subscription, delivery.copy
        if delivery in subscription.deliveries:
            subscription.deliveries.remove(delivery)
        if copy is None or copy.delivery is not delivery:
            return
        fates = self.if_answered(copy, answer)
        if delivery.lapse:
            self._give_back_somehow(copy, delivery, fates - {REJECTED, RETURNED})
        elif fates == {GONE}:
            self.remove(copy)
        elif fates == {RETURNED}:
            copy.delivery, copy.redelivered = None, True
        elif fates == {DEAD}:
            self.relocate(copy, self.dead_letters, copy.queue)
        else:
            self.reject(copy, answer)
            copy.chances |= fates - {REJECTED}

    def released(self, delivery):
        """Its subscription has surely ended, with the message unanswered."""
        delivery.subscription.deliveries.remove(delivery)
        if (copy := delivery.copy) is None or copy.delivery is not delivery:
            return
        if delivery.lapse:
            self._give_back_somehow(copy, delivery, set())
        else:
            copy.delivery, copy.redelivered = None, True

    # Order

    def precedes(self, first, second):
        """Whether `first` is surely ahead in their queue, given that both are in it."""
        if self.profile.has("priorities") and first.sent.priority != second.sent.priority:
            return first.visible and first.sent.priority > second.sent.priority
        if first.listed and second.listed and first.listed[0] == second.listed[0]:
            return first.listed[1] < second.listed[1]
        if first.in_place and second.in_place:
            return first.expected and first.sent.precedes(second.sent)
        there = first.listed[0] if first.listed else None
        if there is None and first.in_place and first.expected:
            there = first.sent.request.confirmed
        return (inf if there is None else there) < second.joined

    def stays(self, copy):
        return self.could_stay(copy) and (copy.sure or copy.sent.client.failure is None)

    def could_stay(self, copy):
        """Whether nothing but a consumer could take it out of its queue."""
        owner = copy.queue.owner
        leaving = copy.chances or self.may_have_expired(copy) or (owner and owner.closing)
        return not (leaving or copy.threats or copy.superseded)
