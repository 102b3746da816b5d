"""What the rabbitmq dialect's exchanges cost against topics, and what many bindings cost."""

import time
from collections.abc import Callable
from functools import partial
from itertools import count

from benchmarks.bench import Bench
from benchmarks.load import Load, LoadFailed, declare, stompload
from benchmarks.report import Table, at_least, at_most
from stompbroker._process import BrokerProcess
from stompbroker.wire import encode_frame
from tests.api.support import Api, route
from tests.support.peer import Peer

DIALECT = "[broker]\ndialect = rabbitmq\n[limits]\nmax_destinations = 1000000\n[exchange:events]\n"
FAN_OUTS = {"4 subscribers": "-C4 -aauto", "4 subscribers that acknowledge": "-C4"}
FEW, MANY = 10, 10_000
# Every shape matches the key `orders.NAME.paid`, with or without a further part.
SHAPES = ("orders.{}.#", "#.{}.#", "*.{}.paid.#")
FED_QUEUE = "Consumer.a.VirtualTopic.load"


def run(bench: Bench) -> Table:
    table = Table("Exchanges")
    _against_topics(bench, table)
    _many_bindings(bench, table)
    return table


def _against_topics(bench: Bench, table: Table) -> None:
    def compare(work: str, exchange: Callable[[], float], topic: Callable[[], float]) -> None:
        rates = bench.interleaved({"exchange": exchange, "topic": topic})
        work = f"An exchange against a topic: {work}"
        table.compare(work, rates["exchange"], rates["topic"], "/s", at_least(0.9))

    def store(broker: BrokerProcess, destination: str) -> float:
        return stompload(broker.port, destination, sends, "-D -C0", timeout=300)["per_second"]

    sends = bench.scaled(30_000)
    with (
        bench.broker(f"{DIALECT}bindings = stored.# -> {FED_QUEUE}") as dialect,
        bench.broker() as plain,
    ):
        for work, flags in FAN_OUTS.items():
            exchange = Load(bench, dialect.port, flags, "exchange/events")
            compare(
                f"{work} (`{flags}`)", exchange.rate, Load(bench, plain.port, flags, "topic").rate
            )
        declare(plain.port, f"/queue/{FED_QUEUE}")
        compare(
            "stored in a bound queue (`-D -C0`)",
            partial(store, dialect, "/exchange/events/stored.load"),
            partial(store, plain, "/topic/VirtualTopic.load"),
        )
        for broker in dialect, plain:
            _check(Api(broker).get(route(FED_QUEUE))["ready"], sends * bench.rounds)


def _many_bindings(bench: Bench, table: Table) -> None:
    many, sends, numbers = max(FEW, bench.scaled(MANY)), bench.scaled(20_000), count()
    keys: dict[str, Callable[[], list[str]]] = {
        f"{FEW} keys": lambda: [f"orders.n{each % FEW}.paid" for each in range(sends)],
        "a new key each time": lambda: [
            f"orders.n{each % FEW}.paid.{next(numbers)}" for each in range(sends)
        ],
    }
    with bench.broker(_bindings(many)) as crowded, bench.broker(_bindings(FEW)) as sparse:
        for work, draw in keys.items():
            costs = bench.interleaved(
                {each: partial(_cost, each, draw) for each in (crowded, sparse)}
            )
            work = f"A send with {many:,} bindings against {FEW}: {work}"
            table.compare(work, costs[crowded], costs[sparse], " µs", at_most(2))
        for broker in crowded, sparse:
            _check(Api(broker).get("/overview")["ready"], len(keys) * sends * bench.rounds)


def _bindings(number: int) -> str:
    return DIALECT + "".join(
        f"bindings = {SHAPES[each % len(SHAPES)].format(f'n{each}')} -> q{each}\n"
        for each in range(number)
    )


def _cost(broker: BrokerProcess, draw: Callable[[], list[str]]) -> float:
    """Microseconds for each send, until the last is stored."""
    frames = [
        encode_frame("SEND", {"destination": f"/exchange/events/{key}"}, b"x" * 256, "1.2")
        for key in draw()
    ]
    with Peer.dial(broker.port) as peer:
        peer.connect().link.settimeout(300)
        began = time.perf_counter()
        peer.link.sendall(b"".join(frames))
        peer.disconnect()
        return (time.perf_counter() - began) / len(frames) * 1e6


def _check(ready: int, expected: int) -> None:
    if ready != expected:
        raise LoadFailed(f"{ready} messages wait, where {expected} should")
