"""Two ways to get a reply. A named reply queue saves a subscription for each request."""

import sys
import threading
import uuid

from stompbroker.client import Connection, Consumer, Message

REQUESTS = "/queue/example.requests"


def answer(request: Message) -> None:
    headers = {"correlation-id": request.headers["correlation-id"]}
    with server.transaction() as transaction:
        transaction.send(request.headers["reply-to"], request.text.upper(), headers)
        transaction.ack(request)


def ask(text: str, reply_to: str) -> str:
    correlation = uuid.uuid4().hex
    client.send(REQUESTS, text, {"reply-to": reply_to, "correlation-id": correlation})
    return correlation


def await_reply(replies: Consumer, correlation: str) -> str:
    while reply := replies.receive(timeout=10):
        reply.ack()
        if reply.headers["correlation-id"] == correlation:  # or it answers an earlier request
            return reply.text
    raise TimeoutError("no reply")


with Connection(*sys.argv[1:]) as server, Connection(*sys.argv[1:]) as client:
    threading.Thread(target=server.subscribe(REQUESTS).listen, args=[answer]).start()

    # All callers share one queue, and each selects its own reply.
    shared = "/queue/example.replies"
    correlation = ask("by selector", shared)
    with client.subscribe(shared, selector=f"JMSCorrelationID = '{correlation}'") as replies:
        print(await_reply(replies, correlation))

    # Each caller has a queue of its own, and subscribes once.
    own = "/queue/example.replies.caller-1"
    with client.subscribe(own) as replies:
        for text in ("by named queue", "and again"):
            print(await_reply(replies, ask(text, own)))
