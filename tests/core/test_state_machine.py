"""The core against a plain list: no loss, duplicate, disorder, stranding or overfull window."""

import os
import shutil
import tempfile
from itertools import count
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from stompbroker.core.delivery.message import SMALL_BODY
from tests.core.harness import World
from tests.core.model import NEVER, SELECTORS, Entry, Model, Taker

QUEUE = "/queue/q"
RETRIES = 2

choices = st.integers(0, 1000)
messages = st.tuples(
    st.sampled_from(["red", "blue", "green"]),
    st.booleans(),
    st.sampled_from([4, 4, 9, 0]),
    st.sampled_from([None, None, "a", "b", "c"]),
    st.sampled_from([False, False, False, True]),
    st.sampled_from([10, 10, 10, 50, SMALL_BODY + 1]),
)


def pick(items, choice):
    return items[choice % len(items)]


class Core(RuleBasedStateMachine):
    world = None

    @initialize(
        page=st.sampled_from([2, 3]),
        memory=st.sampled_from(["128MB", "8KB", "2KB"]),
        scan=st.sampled_from(["all", "all", "all", "page"]),
        prioritized=st.booleans(),
        groups=st.booleans(),
        backlog=st.lists(messages, max_size=12),
    )
    def open(self, page, memory, scan, prioritized, groups, backlog):
        self.folder = Path(tempfile.mkdtemp())
        self.world = World(
            self.folder,
            f"[broker]\nmemory_limit = {memory}\n[queue:q]\npage_size = {page}\n"
            f"selector_scan = {scan}\nprioritized = {prioritized}\n"
            "retry_delays = 5s, 5s\nmax_crashes = 1000",
        )
        self.world.prompt = False
        self.model = Model(prioritized, RETRIES)
        self.groups = groups
        # How many waiting messages a selector is sure to see.
        self.horizon = None if scan == "all" else page if memory == "128MB" else 1
        self.numbers = count()
        self.reconnect()
        self.send(0, backlog)

    def reconnect(self):
        self.takers = []
        self.transactions = {}
        self.visitors = [self.new_visitor() for _ in range(3)]

    def new_visitor(self):
        visitor = self.world.connect()
        visitor.on_delivery = self.check_delivery
        return visitor

    @property
    def journal(self):
        return self.world.broker.journal

    def check_delivery(self, got):
        model = self.model
        taker = next(each for each in self.takers if each.subscription in (got.subscription, None))
        matching = [entry for entry in model.waiting() if model.is_for(taker, entry)]
        entry = next((each for each in matching if each.n == int(got.headers["n"])), None)
        assert entry is not None, "a duplicate, or not this consumer's"
        # Only by priority may a message be ahead of this one and not yet committed.
        ahead = matching[: matching.index(entry)]
        assert all(
            other.priority > entry.priority
            and model.prioritized
            and other.born > self.journal.committed
            for other in ahead
        ), "out of order"
        assert taker.has_room(entry) and not taker.visitor.connection.backed_up
        assert not entry.persistent or entry.born == NEVER or entry.born <= self.journal.committed
        assert got.body == str(entry.n).encode().ljust(entry.size)
        assert ("redelivered" in got.headers) == (entry.redelivered != NEVER)
        model.deliver(taker, entry)
        if taker.ack == "auto":
            entry.died = self.journal.ticket
        else:
            taker.held.append((entry, got))

    @rule(who=choices, batch=st.lists(messages, min_size=1, max_size=6))
    def send(self, who, batch):
        visitor = pick(self.visitors, who)
        for color, persistent, priority, group, closes, size in batch:
            group = group if self.groups else None
            n = next(self.numbers)
            entry = Entry(n, color, persistent, priority, group, bool(group and closes), size)
            entry.sender = visitor
            headers = {"n": n, "color": color, "persistent": persistent, "priority": priority}
            if group:
                headers |= {"JMSXGroupID": group, "JMSXGroupSeq": -1 if closes else 1}
            if visitor in self.transactions:
                headers["transaction"] = "t"
                self.transactions[visitor].append(("send", None, entry, None))
            else:
                self.enqueue(entry)
            visitor.send(QUEUE, str(n).ljust(size), headers)

    def enqueue(self, entry):
        entry.born = self.journal.ticket
        self.model.entries.append(entry)

    @precondition(lambda self: len(self.takers) < 5)
    @rule(
        who=choices,
        selector=st.sampled_from(list(SELECTORS)),
        prefetch=st.sampled_from([1, 1, 2, 4]),
        window=st.sampled_from([-1, -1, -1, 0, 55]),
        ack=st.sampled_from(["client-individual", "client-individual", "client", "auto"]),
        no_local=st.sampled_from([False, False, False, True]),
    )
    def subscribe(self, who, selector, prefetch, window, ack, no_local):
        taker = Taker(pick(self.visitors, who), selector, prefetch, window, ack, no_local)
        self.takers.append(taker)
        headers = {"consumer-window-size": window, "activemq.noLocal": no_local}
        taker.subscription = taker.visitor.subscribe(
            QUEUE, headers, prefetch=prefetch, ack=ack, selector=selector or ""
        )

    @precondition(lambda self: any(taker.held for taker in self.takers))
    @rule(who=choices, which=choices, verb=st.sampled_from(["ack", "ack", "ack", "nack"]))
    def answer(self, who, which, verb):
        taker = pick([taker for taker in self.takers if taker.held], who)
        place = which % len(taker.held)
        covered = taker.held[0 if taker.ack == "client" else place : place + 1]
        taker.held = [each for each in taker.held if each not in covered]
        transaction = self.transactions.get(taker.visitor)
        for entry, got in covered:
            if transaction is None:
                self.apply(verb, entry)
            else:
                transaction.append((verb, taker, entry, got))
        more = {} if transaction is None else {"transaction": "t"}
        getattr(taker.visitor, verb)(covered[-1][1], **more)

    def apply(self, verb, entry):
        if verb == "send":
            self.enqueue(entry)
        elif verb == "ack":
            entry.died = self.journal.ticket
        else:
            self.model.reject(entry, self.journal.ticket)

    @rule(who=choices, commit=st.booleans())
    def begin_or_end_transaction(self, who, commit):
        visitor = pick(self.visitors, who)
        if visitor not in self.transactions:
            self.transactions[visitor] = []
            visitor.begin()
        elif commit:
            for verb, _, entry, _ in self.transactions.pop(visitor):
                self.apply(verb, entry)
            visitor.commit()
        else:
            self.roll_back(visitor)
            visitor.abort()

    def roll_back(self, visitor):
        for _, taker, entry, got in self.transactions.pop(visitor, ()):
            if taker is not None and taker.closed:
                self.model.give_back(entry, self.journal.ticket)
            elif taker is not None:
                taker.held.append((entry, got))
                order = {id(got): place for place, got in enumerate(visitor.inbox)}
                taker.held.sort(key=lambda held, order=order: order[id(held[1])])

    @precondition(lambda self: self.takers)
    @rule(who=choices)
    def unsubscribe(self, who):
        taker = self.takers.pop(who % len(self.takers))
        self.model.leave(taker, self.journal.ticket)
        taker.visitor.unsubscribe(taker.subscription)

    @rule(who=choices)
    def drop(self, who):
        visitor = self.visitors.pop(who % len(self.visitors))
        self.roll_back(visitor)
        for taker in [taker for taker in self.takers if taker.visitor is visitor]:
            self.takers.remove(taker)
            self.model.leave(taker, self.journal.ticket)
        visitor.close(crashed=True)
        self.visitors.append(self.new_visitor())

    @rule(who=choices)
    def back_up_or_drain_socket(self, who):
        client = pick(self.visitors, who).connection
        if client.backed_up:
            client.socket_drained()
            self.world.turn()
        else:
            client.backed_up = True

    @rule(steps=st.lists(choices, min_size=1, max_size=6))
    def let_the_store_take_steps(self, steps):
        store = self.world.store
        for step in steps:
            if step % 3 == 0:
                self.world.clock.advance(0)
            if store.replies and (step % 2 or not store.jobs):
                store.reply()
            elif store.jobs:
                store.work(step // 6 % len(store.jobs))

    @rule()
    def settle(self):
        self.world.settle()
        waiting = self.model.waiting()
        for taker in self.takers:
            matching = [each for each in waiting[: self.horizon] if self.model.is_for(taker, each)]
            if matching and not taker.visitor.connection.backed_up:
                assert not taker.has_room(matching[0]), "a message is stranded"
        alive = self.model.alive()
        if queue := self.world.broker.directory.queues.get(QUEUE):
            assert queue.ready == len(waiting)
            assert queue.in_flight == sum(entry.holder is not None for entry in alive)
            assert queue.delayed == sum(entry.delayed for entry in alive)

    @rule()
    def let_retries_come_due(self):
        self.world.wait(0.1)
        self.model.come_due()
        self.world.wait(6)
        for entry in self.model.entries:
            entry.born = 0
        self.settle()

    # Only once there is something to lose; otherwise runs would be little but restarts.
    @precondition(lambda self: self.world.broker.received + self.world.broker.delivered > 20)
    @rule()
    def crash(self):
        self.model.crash(written=self.world.store.commits)
        self.world.crash()
        self.reconnect()

    @invariant()
    def memory_is_counted_and_bounded_by_pages(self):
        queues = self.world.broker.directory.queues.values()
        resident = [message for queue in queues for message in queue.backlog.resident.values()]
        assert self.world.broker.memory.used == sum(message.footprint for message in resident)
        for message in resident:
            unstored = message.key in message.queue.backlog.unstored.messages
            assert message.lanes or message.holder or unstored
        for lane in [lane for queue in queues for lane in queue.all_lanes()]:
            assert len(lane.buffer) <= lane.queue.policy.page_size

    def teardown(self):
        if self.world is None:
            return
        try:
            for _ in range(len(self.visitors)):
                self.drop(0)
            self.let_retries_come_due()
            self.subscribe(0, None, 1, -1, "auto", False)
            self.settle()
            assert not self.model.alive(), "a message was lost"
            undertaker = self.world.connect()
            undertaker.subscribe("/queue/ActiveMQ.DLQ", ack="auto")
            self.world.settle()
            dead = [int(got.headers["n"]) for got in undertaker.take()]
            assert dead == [entry.n for entry in self.model.dead_letters]
            assert self.world.broker.memory.used == 0
        finally:
            self.world.close()
            shutil.rmtree(self.folder)


TestCore = Core.TestCase
TestCore.settings = settings(
    max_examples=int(os.environ.get("STATE_MACHINE_EXAMPLES", 200)),
    stateful_step_count=80,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
