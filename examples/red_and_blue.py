"""A selector finds its message behind any number that nobody is taking."""

import sys

from stompbroker.client import Connection

QUEUE = "/queue/example.colors"
REDS = 1000

with Connection(*sys.argv[1:]) as connection:
    for number in range(REDS):
        connection.send(QUEUE, f"red {number}", {"color": "red"}, wait=False)
    connection.send(QUEUE, "the blue one", {"color": "blue"})

    with connection.subscribe(QUEUE, selector="color = 'blue'") as blue:
        if message := blue.receive(timeout=10):
            print("blue consumer:", message.text)
            message.ack()

    with connection.subscribe(QUEUE, selector="color = 'red'", optimize_acknowledge=True) as red:
        count = 0
        while count < REDS and (message := red.receive(timeout=10)):
            count += 1
            message.ack()
        print(f"red consumer: {count} messages")
