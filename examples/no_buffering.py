"""With window_size=0 nothing waits in a consumer, so one that joins late gets the next in line."""

import sys

from stompbroker.client import Connection, Consumer

QUEUE = "/queue/example.no-buffering"


def take(name: str, consumer: Consumer, count: int) -> None:
    for _ in range(count):
        message = consumer.receive(timeout=10)
        assert message is not None
        print(name, message.text)
        message.ack()


with Connection(*sys.argv[1:]) as one, Connection(*sys.argv[1:]) as other:
    first = one.subscribe(QUEUE, window_size=0)
    for number in range(1, 11):
        one.send(QUEUE, str(number))
    second = other.subscribe(QUEUE, window_size=0)

    take("first", first, 3)
    take("second", second, 5)
    take("first", first, 2)
