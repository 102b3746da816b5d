"""A django-stomp application: `django_worker.py PORT DESTINATION SOURCE`.

It publishes three jobs to SOURCE and consumes them from DESTINATION, where one fails. It prints
what its callback saw.
"""

import json
import sys
from queue import SimpleQueue

from django.conf import settings

port, destination, source = sys.argv[1:]
seen = SimpleQueue()


def work(payload):
    if payload.body["job"] == "bad":
        seen.put("bad")
        raise ValueError("django-stomp answers this with a NACK")
    payload.ack()
    seen.put(payload.body["job"])


def main():
    settings.configure(
        STOMP_SERVER_HOST="127.0.0.1",
        STOMP_SERVER_PORT=port,
        STOMP_SERVER_USER="guest",
        STOMP_SERVER_PASSWORD="guest",
        STOMP_SERVER_VHOST="/",
    )
    # These read the settings as they are imported.
    from django_stomp.builder import build_publisher
    from django_stomp.execution import start_processing

    listener = start_processing(destination, "__main__.work", is_testing=True, return_listener=True)
    with build_publisher().auto_open_close_connection() as publisher:
        publisher.send({"job": "first"}, source)
        with publisher.do_inside_transaction():
            publisher.send({"job": "bad"}, source)
            publisher.send({"job": "last"}, source)
        print(json.dumps([seen.get() for _ in range(3)]))
    listener.close()


if __name__ == "__main__":
    main()
