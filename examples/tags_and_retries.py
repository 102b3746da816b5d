"""Long-poll for two tags. A message whose callback raises comes back after a delay."""

import sys

from stompbroker.client import Connection, Message

QUEUE = "/queue/example.events"


def handle(message: Message) -> None:
    attempt = int(message.headers.get("JMSXDeliveryCount", "1"))
    print(f"{message.text}, attempt {attempt}")
    if message.headers["tag"] == "paid":
        if attempt == 1:
            raise TimeoutError("the ledger is busy")  # logged, and the message is nacked
        consumer.stop()


with Connection(*sys.argv[1:]) as connection:
    for tag in ("paid", "viewed", "shipped"):
        connection.send(QUEUE, f"order {tag}", {"tag": tag})

    with connection.subscribe(QUEUE, tags="paid || shipped", prefetch=0) as consumer:
        consumer.listen(handle, pull_interval=0)

    with connection.subscribe(QUEUE, tags="*", prefetch=0) as consumer:
        while message := consumer.receive(timeout=0):
            print(f"{message.text}, left for others")
            message.ack()
