"""A stomp.py worker that answers requests, and records each in a ledger queue.

Arguments: port, request queue, ledger queue, prefetch, and `transacted` or `plain`.
It runs until it is killed or its stdin ends. If the broker closes it, it exits with status 1.
"""

import os
import random
import sys
import time

import stomp

LONGEST_JOB = 0.04


class Worker(stomp.ConnectionListener):
    def __init__(self, connection, ledger, style):
        self._connection, self._ledger, self._style = connection, ledger, style

    def on_message(self, request):
        connection = self._connection
        joined = {"transaction": connection.begin()} if self._style == "transacted" else {}
        time.sleep(random.uniform(0, LONGEST_JOB))
        connection.send(request.headers["reply-to"], request.body, **joined)
        connection.send(self._ledger, request.body, style=self._style, **joined)
        # A kill here finds the work done and not yet acknowledged.
        time.sleep(random.uniform(0, LONGEST_JOB / 4))
        connection.ack(request.headers["ack"], **joined)
        if joined:
            connection.commit(**joined)

    def on_error(self, frame):
        print(frame.headers["message"], file=sys.stderr, flush=True)

    def on_disconnected(self):
        os._exit(1)


def main(port, requests, ledger, prefetch, style):
    connection = stomp.Connection12([("127.0.0.1", int(port))])
    connection.set_listener("worker", Worker(connection, ledger, style))
    connection.connect(wait=True)
    headers = {"activemq.prefetchSize": prefetch}
    connection.subscribe(requests, id="1", ack="client-individual", headers=headers)
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
