"""Selectors on a deep backlog, a new selector for each request, and many selectors at once."""

import time
from statistics import median

from benchmarks.bench import DEEP_QUEUE, Bench
from benchmarks.bulk import dial
from benchmarks.load import RUN_SECONDS, Load, in_background
from benchmarks.report import Table, at_least, at_most
from stompbroker._process import BrokerProcess
from tests.support.peer import Peer

SETTLING_SECONDS = 20


def run(bench: Bench) -> Table:
    table = Table("Selectors")
    with bench.broker(deep=True) as broker:
        waits, trips = zip(*(_find_blue(broker) for _ in range(bench.rounds)), strict=True)
        work = f"One blue message behind {bench.deep:,} red, just after a restart"
        table.add(work, median(waits), " s", at_most(2))
        table.add("The longest round trip on another queue meanwhile", median(trips) * 1e3, " ms")

        window, settling = RUN_SECONDS * bench.scale, SETTLING_SECONDS * bench.scale
        empty = bench.median(lambda: _request_rate(bench, broker.port, "/queue/empty", 0, window))
        deep = _request_rate(bench, broker.port, DEEP_QUEUE, settling - window, settling)
        work = (
            f"Request and reply by `JMSCorrelationID` behind {bench.deep:,} other replies,"
            f" {settling - window:g} to {settling:g} s after the first (one run), against none"
        )
        table.compare(work, deep, empty, "/s", at_least(0.5))

    many = max(10, bench.scaled(10_000))
    with bench.broker() as broker:
        for kind in ("queue", "topic"):
            loads = {n: Load(bench, broker.port, f"-N -C10 -k{n}", kind) for n in (10, many)}
            rates = bench.interleaved({selectors: load.rate for selectors, load in loads.items()})
            work = f"{many:,} equality selectors on a {kind}, against 10"
            table.compare(work, rates[many], rates[10], "/s", at_least(0.7))
    return table


def _find_blue(broker: BrokerProcess) -> tuple[float, float]:
    """Seconds from SUBSCRIBE to the message, and the longest round trip of another client."""
    with dial(broker.port) as peer:
        peer.send(DEEP_QUEUE, "blue", color="blue")
    broker.restart()
    with dial(broker.port) as consumer, dial(broker.port) as other:
        other.subscribe("/queue/other")
        with in_background(lambda: _round_trip(other, "/queue/other")) as trips:
            began = time.monotonic()
            consumer.subscribe(DEEP_QUEUE, selector="color = 'blue'")
            message = _expect(consumer, "blue")
            seconds = time.monotonic() - began
        consumer.ack(message)
    return seconds, max(trips)


def _round_trip(peer: Peer, queue: str) -> float:
    began = time.monotonic()
    peer.write("SEND", {}, "ping", destination=queue)
    peer.write("ACK", peer.naming(_expect(peer, "ping")))
    return time.monotonic() - began


def _request_rate(bench: Bench, port: int, replies: str, start: float, end: float) -> float:
    """Requests answered a second, between `start` and `end` seconds after the first."""
    answered = 0
    with dial(port) as requester, dial(port) as server:
        server.subscribe("/queue/requests")
        began = time.monotonic()
        while time.monotonic() - began < end:
            name = bench.unique("request-")
            headers = {"correlation-id": name}
            choice = {"selector": f"JMSCorrelationID = '{name}'", "ack": "client-individual"}
            requester.write("SUBSCRIBE", choice, id=name, destination=replies)
            requester.write("SEND", headers, name, destination="/queue/requests")
            server.write("ACK", server.naming(_expect(server, name)))
            server.write("SEND", headers, name, destination=replies)
            requester.write("ACK", requester.naming(_expect(requester, name)))
            requester.write("UNSUBSCRIBE", id=name)
            answered += start <= time.monotonic() - began <= end
        requester.disconnect()
        server.disconnect()
    return answered / (end - start)


def _expect(peer: Peer, text: str) -> object:
    message = peer.receive()
    if message.text != text:
        raise RuntimeError(f"expected the message {text!r}, and got {message.text[:40]!r}")
    return message
