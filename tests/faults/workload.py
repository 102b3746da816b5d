"""Clients of every kind that changes the store. Each runs until its connection is lost."""

from itertools import count

JOBS, DEAD = "/queue/jobs", "/queue/dead"
ORDERS, INVOICES, SHIPPED = "/queue/orders", "/queue/invoices", "/queue/shipped"
NEWS = "/topic/news"
DURABLES = ("online", "offline")
BOOKS = {JOBS: "jobs", DEAD: "jobs", ORDERS: "orders", SHIPPED: "orders", INVOICES: "invoices"}
SETTINGS = "[queue:>]\nretry_delays = 5ms, 20ms\ndead_letter_queue = dead\n"


def durable(name):
    return {"activemq.subscriptionName": name}


def name_of(message):
    return message.headers["name"]


def _body(random):
    return b"x" * random.choice((0, 256, 256, 256, 5_000, 100_000))


def send_jobs(peer, ledger, random):
    names = map(str, count())
    while True:
        batch = [next(names) for _ in range(random.randint(1, 20))]
        for name in batch:
            ledger.sending([("jobs", name)])
            peer.write("SEND", {"name": name}, _body(random), destination=JOBS, receipt=name)
        for name in batch:
            assert peer.expect("RECEIPT").headers["receipt-id"] == name
            ledger.stored.add(("jobs", name))
        yield


def work_on_jobs(peer, ledger, random):
    peer.subscribe(JOBS, prefetch=random.choice((1, 10, 100)))
    while True:
        message = peer.receive()
        entry = ("jobs", name_of(message))
        assert entry not in ledger.acked
        ledger.stored.add(entry)
        match random.choice(("ack", "ack", "retry", "retry", "reject")):
            case "ack":
                _ack(peer, ledger, entry, message)
            case "retry":
                peer.nack(message)
                ledger.retried.add(entry)
            case "reject":
                peer.nack(message, requeue="false")
                ledger.moved[entry] = DEAD
        yield


def place_orders(peer, ledger, random):
    for number in count():
        sends = [
            (random.choice((ORDERS, INVOICES)), f"{number}.{part}")
            for part in range(random.randint(2, 6))
        ]
        entries = [(BOOKS[queue], name) for queue, name in sends]
        ledger.sending(entries)
        peer.write("BEGIN", transaction="t")
        for queue, name in sends:
            peer.send(queue, _body(random), name=name, transaction="t")
        if random.random() < 0.2:
            ledger.aborted.update(entries)
            peer.request("ABORT", transaction="t")
        else:
            peer.request("COMMIT", transaction="t")
            ledger.stored.update(entries)
        yield


def ship_orders(peer, ledger, random):
    """The ACK and the SEND are one transaction, so the order is always in exactly one queue."""
    peer.subscribe(ORDERS, prefetch=10)
    while True:
        message = peer.receive()
        entry = ("orders", name_of(message))
        ledger.stored.add(entry)
        peer.write("BEGIN", transaction="t")
        peer.ack(message, transaction="t")
        peer.send(SHIPPED, _body(random), name=name_of(message), transaction="t")
        peer.request("COMMIT", transaction="t")
        ledger.moved[entry] = SHIPPED
        yield


def publish_news(peer, ledger, random):
    for name in map(str, count()):
        entries = [(book, name) for book in DURABLES]
        ledger.sending(entries)
        peer.send(NEWS, _body(random), name=name)
        ledger.stored.update(entries)
        yield


def read_news(peer, ledger, random):
    peer.subscribe(NEWS, durable("online"), prefetch=random.choice((1, 100)))
    while True:
        message = peer.receive()
        entry = ("online", name_of(message))
        ledger.stored.add(entry)
        _ack(peer, ledger, entry, message)
        yield


def _ack(peer, ledger, entry, message):
    ledger.acking.add(entry)
    peer.ack(message)
    ledger.acked.add(entry)


CLIENTS = (
    send_jobs,
    work_on_jobs,
    work_on_jobs,
    place_orders,
    ship_orders,
    publish_news,
    read_news,
)
