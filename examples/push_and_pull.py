"""Push fills a consumer's buffer up to its prefetch. Pull takes only what is asked for."""

import sys

from stompbroker.client import Connection

with Connection(*sys.argv[1:]) as connection:
    for prefetch in (3, 0):
        queue = f"/queue/example.prefetch-{prefetch}"
        for number in range(1, 6):
            connection.send(queue, str(number))

        # This consumer takes one message, and is then busy with it.
        with connection.subscribe(queue, prefetch=prefetch) as busy:
            busy.receive(timeout=10)

            left = []
            with connection.subscribe(queue, prefetch=0) as idle:
                while message := idle.receive(timeout=0):
                    left.append(message.text)
                    message.ack()
            print(f"prefetch {prefetch} leaves others:", *left)

        # What it had not acknowledged has gone back to the queue.
        with connection.subscribe(queue, prefetch=0) as sweeper:
            while message := sweeper.receive(timeout=0):
                message.ack()
