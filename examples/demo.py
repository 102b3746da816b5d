"""A throw-away broker with traffic that gives the console something to explain.

orders      healthy: two workers keep up
emails      its workers have died, and the shop goes on sending
reports     merely busy: a backlog that one worker is getting through
paint       red messages pile up, and the only consumer selects blue
rewards     a selector asks for 'gold', and the messages say 'Gold'
thumbnails  a slow worker has prefetched the backlog, while a quick one idles
invoices    some are rejected and become dead letters; retry them, and they pass
"""

import itertools
import json
import logging
import math
import random
import signal
import time
from contextlib import ExitStack, suppress

from stompbroker.client import Connection, ConnectionLost, Consumer, StompError
from stompbroker.testing import temporary_broker

SETTINGS = "[admin]\nwarn_after = 2s"
TICK = 0.1
# Seconds after which an unwanted message expires, so that no backlog grows for ever.
LIFETIME = 1800


class Traffic:
    def __init__(self, address: str, stack: ExitStack) -> None:
        def connect(name: str) -> Connection:
            return stack.enter_context(Connection(address, client_id=name, reconnect_timeout=2))

        self.shop = connect("shop")
        self.numbers = itertools.count(1001)
        self.keen = [
            connect("order-worker-1").subscribe("/queue/orders", prefetch=20),
            connect("order-worker-2").subscribe("/queue/orders", prefetch=20, window_size=65536),
            connect("blue-painter").subscribe("/queue/paint", selector="color = 'blue'"),
            connect("gold-desk").subscribe("/queue/rewards", selector="tier = 'gold'"),
            connect("dashboard").subscribe("/topic/prices"),
            connect("archive").subscribe("/topic/prices", durable="all-prices"),
        ]
        self.hoarder = connect("slow-resizer").subscribe("/queue/thumbnails", prefetch=500)
        self.send("/queue/thumbnails", 400, format="jpeg")
        self.keen.append(connect("quick-resizer").subscribe("/queue/thumbnails", prefetch=1))
        self.reporter = connect("reporter").subscribe("/queue/reports", prefetch=5)
        self.send("/queue/reports", 1000, format="pdf")
        for name in "mailer-1", "mailer-2":
            with Connection(address, client_id=name) as mailer:
                mailer.subscribe("/queue/emails", prefetch=10)
        self.send("/queue/paint", 250, color="red")
        self.send("/queue/rewards", 35, tier="Gold")
        billing = connect("billing").subscribe("/queue/invoices", prefetch=10)
        for _ in range(12):
            self.send("/queue/invoices", currency=random.choice(["CHF", "NOK"]))
            if invoice := billing.receive(timeout=10):
                invoice.nack(requeue=False)
        self.keen.append(billing)

    def send(self, destination: str, copies: int = 1, **facts: str) -> None:
        expires = int((time.time() + LIFETIME) * 1000)
        headers = {**facts, "content-type": "application/json", "expires": str(expires)}
        for left in reversed(range(copies)):
            body = {"id": next(self.numbers), "amount": random.randrange(500, 20000) / 100, **facts}
            self.shop.send(destination, json.dumps(body), headers, wait=not left)

    def tick(self, count: int) -> None:
        for consumer in self.keen:
            work(consumer, 20)
        orders = round(8 + 3 * math.sin(count / 70) + random.uniform(-2, 2))
        self.send("/queue/orders", orders, region=random.choice(["north", "south"]))
        if count % 5 == 0:
            self.send("/queue/paint", color="red" if count % 10 else "blue")
            self.send("/topic/prices", symbol="ACME")
            self.send("/queue/emails", template="receipt")
            work(self.reporter, 3)
        if count % 10 == 0:
            self.send("/queue/reports", format="pdf")
        if count % 30 == 0:
            self.send("/queue/rewards", tier="Gold")
            self.send("/queue/invoices", currency="EUR")
            work(self.hoarder, 1)
        if count % 3000 == 0:
            self.send("/queue/reports", 1000, format="pdf")
            self.send("/queue/thumbnails", 100, format="png")


def work(consumer: Consumer, most: int) -> None:
    for _ in range(most):
        if (message := consumer.receive(timeout=0)) is None:
            return
        message.ack()


def run(address: str, console_url: str) -> None:
    with ExitStack() as stack:
        traffic = Traffic(address, stack)
        print(f"The console is at {console_url}\nSTOMP is at {address}. Ctrl-C stops.", flush=True)
        try:
            for count in itertools.count(1):
                # An operator may disconnect a client in the console; it comes back by itself.
                with suppress(ConnectionLost):
                    traffic.tick(count)
                time.sleep(TICK)
        except KeyboardInterrupt:
            # The terminal has told the broker too, so it may have gone before its clients.
            with suppress(StompError):
                stack.close()


if __name__ == "__main__":
    # Ctrl-C would otherwise have each client report the broker as lost.
    logging.getLogger("stompbroker.client").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), temporary_broker(SETTINGS) as broker:
        run(broker.address, broker.console_url)
