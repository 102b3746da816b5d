"""Warnings about topics, where no message waits to show the trouble."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from math import inf

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.operations import wording
from stompbroker.operations.warnings.findings import Finding
from stompbroker.operations.warnings.queue_checks import check_expiries
from stompbroker.operations.warnings.selector_checks import CORRECT_IT
from stompbroker.operations.warnings.watch import SHORTEST_LINGER, Burst, TopicWatch, linger
from stompbroker.selector import Selector
from stompbroker.selector.hints import closest
from stompbroker.wire import decode_headers

# A topic is sampled once a round, and only while a selector on it has never matched.
SAMPLES = 10
TOPICS_TRIED = 20
# Looking for a near miss is expensive. Of those in one round, a few renew earlier results.
HINTS_A_ROUND = 20
RENEWED_A_SECOND = 5
# The rank of the weakest hint, that no message has the header.
MERELY_MISSING = 4


@dataclass(slots=True)
class _Samples:
    blocks: deque[bytes] = field(default_factory=lambda: deque(maxlen=SAMPLES))
    taken: int = 0


@dataclass(slots=True)
class _Hint:
    text: str | None = None
    samples_taken: int = 0
    found_at: float = -inf


class TopicChecks:
    """Within a round, subscribers and durable subscriptions are checked before their topics."""

    def __init__(self) -> None:
        self.watches: dict[Topic, TopicWatch] = {}
        self.hints_left = HINTS_A_ROUND
        # Each of these is filled anew in a round, from the one of the round before.
        self._samples: dict[Topic, _Samples] = {}
        self._hints: dict[tuple[Topic, str], _Hint] = {}
        self._losing: dict[TopicSubscription, Topic] = {}
        self.begin_round()

    def begin_round(self) -> None:
        self._old_samples, self._samples = self._samples, {}
        self._old_hints, self._hints = self._hints, {}
        self._was_losing, self._losing = self._losing, {}
        self.hints_left = HINTS_A_ROUND

    def check_subscriber(self, each: TopicSubscription, now: float) -> Iterator[Finding]:
        if each.selector is not None and not each.delivered and not each.backlog:
            for topic, hint in self._near_miss(each.selector, each.joined, now):
                describe = partial(_starved, each.selector, topic, hint)
                yield Finding("starved-selector", topic, describe, each.selector.text, each)
        if each.last_dropped_at is None or each.last_dropped_from is None:
            return
        still_behind = each.lag > each.policy.max_lag // 2
        if still_behind or now - each.last_dropped_at <= SHORTEST_LINGER:
            # A wildcard may lose from several topics, and its warning should stay on one.
            earlier = self._was_losing.get(each)
            watch = self.watches.get(earlier) if earlier else None
            stays = earlier and watch and watch.drops.within(SHORTEST_LINGER, now)
            topic = self._losing[each] = earlier if earlier and stays else each.last_dropped_from
            yield Finding("slow-subscriber", topic, partial(_slow, each), consumer=each)

    def check_durable(self, queue: Queue, now: float) -> Iterator[Finding]:
        feed = queue.feed
        if feed is not None and feed.selector is not None and not (queue.enqueued or queue.length):
            for topic, hint in self._near_miss(feed.selector, feed.joined, now):
                describe = partial(_starved, feed.selector, topic, hint)
                yield Finding("starved-selector", queue, describe, feed.selector.text)

    def check_topic(self, topic: Topic, now: float) -> Iterator[Finding]:
        if not (topic.expired or topic.dropped):
            return
        watch, quiet = self.watches.setdefault(topic, TopicWatch()), linger(topic.context)
        lost = topic.dropped - watch.drops.total
        if lost and not any(topic in each.joined for each in self._losing):
            total = watch.unclaimed_drops.total + lost
            watch.unclaimed_drops = watch.unclaimed_drops.updated(total, now, quiet)
        watch.drops = watch.drops.updated(topic.dropped, now, quiet)
        watch.expiries = watch.expiries.updated(topic.expired, now, quiet)
        if watch.unclaimed_drops.within(quiet, now):
            describe = partial(_dropped, watch.unclaimed_drops, now)
            yield Finding("messages-dropped", topic, describe, follows=("slow-subscriber",))
        else:
            yield from check_expiries(topic, watch.expiries, now)

    def _near_miss(
        self, selector: Selector, topics: Iterable[Destination], now: float
    ) -> Iterator[tuple[Topic, str]]:
        """A selector that seldom matches is normal on a topic, so only a likely mistake counts."""
        for topic in islice(topics, TOPICS_TRIED):
            assert isinstance(topic, Topic)
            if topic.last_block and (hint := self._hint(selector, topic, now)):
                yield topic, hint
                return

    def _hint(self, selector: Selector, topic: Topic, now: float) -> str | None:
        samples, key = self._sample(topic), (topic, selector.text)
        hint = self._hints[key] = self._hints.get(key) or self._old_hints.get(key) or _Hint()
        due = now - hint.found_at >= len(self._old_hints) / RENEWED_A_SECOND
        if due and self.hints_left and hint.samples_taken != samples.taken:
            self.hints_left -= 1
            hint.samples_taken, hint.found_at = samples.taken, now
            headers = [decode_headers(block) for block in samples.blocks]
            # A rare near miss stays known after its message has left the samples.
            if any(map(selector.matches, headers)):
                hint.text = None
            elif (miss := closest(selector, headers)) and miss.rank < MERELY_MISSING:
                hint.text = miss.text
        return hint.text

    def _sample(self, topic: Topic) -> _Samples:
        if (samples := self._samples.get(topic)) is None:
            samples = self._samples[topic] = self._old_samples.get(topic) or _Samples()
            if not samples.blocks or samples.blocks[-1] is not topic.last_block:
                samples.blocks.append(topic.last_block)
                samples.taken += 1
        return samples


def _starved(selector: Selector, topic: Topic, hint: str) -> tuple[str, str]:
    return (
        f"The selector {wording.line(selector.text)} has matched nothing published to "
        f"{wording.line(topic.address)}. {hint.replace('waiting message', 'recent message')}",
        CORRECT_IT,
    )


def _slow(each: TopicSubscription) -> tuple[str, str]:
    return (
        f"Subscriber {wording.who(each)} cannot keep up: it has lost "
        f"{wording.counted(each.dropped, 'message')} and is {wording.size(each.lag)} behind.",
        "Make it faster or narrow its selector, or raise max_lag and memory_limit for bursts. "
        "If it must see every message, use a durable subscription or a virtual topic.",
    )


def _dropped(drops: Burst, now: float) -> tuple[str, str]:
    return (
        f"Subscribers that have since left lost {wording.counted(drops.count, 'message')} by "
        f"falling behind, the last {wording.ago(now - drops.last_at)}.",
        "Make them faster, or raise max_lag. If they must see every message, use a durable "
        "subscription or a virtual topic.",
    )
