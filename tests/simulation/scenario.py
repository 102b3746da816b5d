"""What one run is made of. A seed decides all of it."""

from random import Random
from typing import NamedTuple

A1, A2, B = QUEUES = ("/queue/a.1", "/queue/a.2", "/queue/b")
PARKED = "/queue/parked"  # only an operator's move puts messages here
DEAD_LETTERS = "/queue/ActiveMQ.DLQ"
TOPICS = ("/topic/t.1", "/topic/t.2")
VIRTUAL_TOPICS = ("/topic/VirtualTopic.v.1", "/topic/VirtualTopic.v.2")
CONSUMER_QUEUES = ("/queue/Consumer.A.VirtualTopic.v.1", "/queue/Consumer.A.VirtualTopic.v.2")
PATTERN = "/queue/Consumer.A.VirtualTopic.v.>"
TEMPORARY = "/temp-queue/replies"
# Two bindings lead each topic to each of these: those of the settings, and those of clients.
BOUND, NAMED = "/queue/bound", "/queue/named"
KEYS = ("t.#", "#.t.*")
# Each durable subscription's name, with its destination and selector.
DURABLES = {"all": (TOPICS[0], None), "red": ("/topic/t.>", "color = 'red'")}
WILDCARDS = {"/queue/a.*": (A1, A2), "/topic/t.>": TOPICS, PATTERN: CONSUMER_QUEUES}

SELECTORS = {
    None: lambda sent: True,
    "color = 'red'": lambda sent: sent.color == "red",
    "color = 'blue'": lambda sent: sent.color == "blue",
    "color IN ('red', 'green')": lambda sent: sent.color in ("red", "green"),
    "color <> 'red'": lambda sent: sent.color != "red",
    "color LIKE 'gr%'": lambda sent: sent.color == "green",
    "weight > 6": lambda sent: sent.weight > 6,
    "weight BETWEEN 2 AND 7": lambda sent: 2 <= sent.weight <= 7,
    "n % 2 = 0": lambda sent: sent.n % 2 == 0,
}

RETRY_DELAYS = (2, 3)
MAX_LENGTH = 4
MAX_RATE = 2
MAX_BYTES = 120
ACK_TIMEOUT = 4
DEDUP_WINDOW = 8
LEASE = 2.5
TTL = 5
MAX_WAIT = 4

# How often a run has each feature. Runs with few features get deep into the pairs among them.
FEATURES = {
    "ack modes": 0.4,
    "ack timeout": 0.2,
    "archive": 0.35,
    "backed-up sockets": 0.25,
    "byte windows": 0.2,
    "clock steps": 0.2,
    "composites": 0.3,
    "crashes": 0.45,
    "dedup ids": 0.25,
    "drop oldest": 0.2,
    "durables": 0.25,
    "exclusivity": 0.2,
    "expiry": 0.25,
    "failed commits": 0.3,
    "first page only": 0.2,
    "groups": 0.4,
    "jobs": 0.25,
    "large bodies": 0.25,
    "leases": 0.2,
    "lost connections": 0.55,
    "max bytes": 0.15,
    "max length": 0.2,
    "mistakes": 0.25,
    "no local": 0.2,
    "operators": 0.2,
    "poison": 0.3,
    "priorities": 0.2,
    "pulls": 0.2,
    "rates": 0.2,
    "reloads": 0.25,
    "retries": 0.55,
    "schedules": 0.2,
    "selectors": 0.45,
    "temporary queues": 0.2,
    "tiny budget": 0.5,
    "tiny memory": 0.3,
    "topics": 0.2,
    "transactions": 0.45,
    "transient": 0.45,
    "ttl": 0.15,
    "unique keys": 0.25,
    "virtual topics": 0.25,
    "warnings": 0.3,
    "wildcards": 0.3,
    "bindings": 0.2,
    "rabbitmq": 0.2,
}
# The clients of a run with RabbitMQ's dialect cannot ask for these.
NOT_IN_RABBITMQ = {"composites", "virtual topics", "wildcards"}
# In every other run these features bring along the one that they are most at risk beside.
PARTNERS = {
    "ack timeout": "transactions",
    "archive": "topics",
    "dedup ids": "crashes",
    "drop oldest": "max length",
    "groups": "retries",
    "max length": "transactions",
    "rates": "wildcards",
    "unique keys": "failed commits",
}

# How often each kind of step is taken, and the feature that it needs.
STEPS = {
    "send": (14, None),
    "subscribe": (7, None),
    "answer": (18, None),
    "unsubscribe": (2, None),
    "disconnect": (1, None),
    "work": (16, None),
    "settle": (9, None),
    "wait": (4, None),
    "audit": (4, None),
    "transaction": (9, "transactions"),
    "relay": (5, "transactions"),
    "lose": (3, "lost connections"),
    "die": (7, "poison"),
    "mistake": (2, "mistakes"),
    "pull": (6, "pulls"),
    "follow": (7, "archive"),
    "extend": (2, "leases"),
    "back_up": (3, "backed-up sockets"),
    "spoil_store": (2, "failed commits"),
    "crash": (2, "crashes"),
    "step_clock": (1, "clock steps"),
    "reload": (3, "reloads"),
    "operate": (3, "operators"),
    "start_job": (3, "jobs"),
}
LENGTH = 140


class Step(NamedTuple):
    """A step makes its choices when it is taken, so any step can be left out of a scenario."""

    kind: str
    seed: int


class Scenario(NamedTuple):
    seed: int
    features: frozenset
    steps: tuple

    @classmethod
    def draw(cls, seed):
        random = Random(seed)
        scale = random.choice([0.6, 1, 1, 1.6])
        features = frozenset(
            name for name, share in FEATURES.items() if random.random() < share * scale
        )

        features |= {PARTNERS[name] for name in sorted(features) if name in PARTNERS and seed % 2}
        weights = {
            kind: weight * random.choice([0.5, 1, 1, 2])
            for kind, (weight, needs) in STEPS.items()
            if needs is None or needs in features
        }
        kinds = random.choices(list(weights), list(weights.values()), k=LENGTH)
        return cls(seed, features, tuple(Step(kind, random.getrandbits(32)) for kind in kinds))


class Profile:
    """The broker's settings for a run, and the destinations that its clients use."""

    def __init__(self, scenario):
        random, features = Random(scenario.seed), scenario.features
        if "rabbitmq" in features:
            features -= NOT_IN_RABBITMQ
        self.has = features.__contains__
        self.queues = random.choice([(A1,), (A1,), (A1, A2), QUEUES])
        if features & {"wildcards", "composites"} and len(self.queues) == 1:
            self.queues = (A1, A2)
        # The limits, `ttl` and `ack_timeout` hold for this queue alone.
        self.limited = random.choice(self.queues)
        self.draw_sizes(random)
        self.retry_delays = RETRY_DELAYS[: random.choice([0, 1, 2, 2, 2, 2])]
        self.groups_wait = random.random() < 0.8
        self.max_crashes = random.choice([1, 2, 2, 3]) if self.has("poison") else 1000
        self.policy_rate = random.random() < 0.8 and self.has("rates")
        self.receipts = random.choice([0.3, 0.8, 1])
        self.slowness = random.choice([0.03, 0.2, 1]) if self.has("tiny budget") else 0

    def spell(self, destination):
        """As this run's clients write it."""
        return destination.replace("t.>", "#.t.#") if self.has("rabbitmq") else destination

    def draw_sizes(self, random):
        self.page_size = random.choice([2, 3, 3, 8])
        self.memory_limit = random.choice(["2KB", "8KB", "40KB"])
        self.max_dedup_ids = random.choice([1, 4, 1000])

    def settings(self):
        has = self.has
        common = [
            f"page_size = {self.page_size}",
            f"retry_delays = {', '.join(f'{delay}s' for delay in self.retry_delays)}",
            f"group_retry = {'wait' if self.groups_wait else 'skip'}",
            f"max_crashes = {self.max_crashes}",
            f"dedup_window = {DEDUP_WINDOW}s",
            f"prioritized = {has('priorities')}",
            f"selector_scan = {'page' if has('first page only') else 'all'}",
        ]
        if has("archive"):
            common.append("retain = 24h")
        if has("warnings"):
            common.append(f"max_wait = {MAX_WAIT}s")
        lines = [
            "[admin]",
            "warn_after = 1h",
            "[limits]",
            f"max_dedup_ids = {self.max_dedup_ids}",
            "[broker]",
            f"memory_limit = {self.memory_limit if has('tiny memory') else '128MB'}",
            f"dialect = {'rabbitmq' if has('rabbitmq') else 'activemq'}",
            "[exchange:amq.topic]",
            *(f"bindings = {key} -> {BOUND}" for key in KEYS if has("bindings")),
            "[queue:>]",
            *common,
            "[topic:>]",
            *common,
            f"[queue:{self.limited.removeprefix('/queue/')}]",
            f"max_length = {MAX_LENGTH if has('max length') else ''}",
            f"max_bytes = {MAX_BYTES if has('max bytes') else ''}",
            f"overflow = {'drop-oldest' if has('drop oldest') else 'refuse'}",
            f"ttl = {f'{TTL}s' if has('ttl') else ''}",
            f"max_rate = {MAX_RATE if self.policy_rate else ''}",
            f"ack_timeout = {f'{ACK_TIMEOUT}s' if has('ack timeout') else ''}",
        ]
        return "\n".join(lines)
