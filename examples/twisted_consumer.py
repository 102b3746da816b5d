"""A Twisted consumer on stomper's Engine, which takes one message at a time."""

import sys

import stomper
from stomper.stompbuffer import StompBuffer
from twisted.internet import defer, endpoints, protocol, task

from stompbroker.client import Connection

ADDRESS = sys.argv[1] if sys.argv[1:] else "127.0.0.1:61613"
QUEUE = "/queue/example.twisted"
JOBS = ["wash", "dry", "fold"]


class Worker(stomper.Engine):
    """Each method returns the frames to send in answer."""

    remaining = len(JOBS)

    def connected(self, frame):
        super().connected(frame)
        subscribe = stomper.Frame()
        subscribe.cmd = "SUBSCRIBE"
        subscribe.headers = {
            "id": "jobs",
            "destination": QUEUE,
            "ack": "client-individual",
            "activemq.prefetchSize": 1,
        }
        return subscribe.pack()

    def ack(self, frame):
        print("working on", frame["body"])
        self.remaining -= 1
        return super().ack(frame) + ("" if self.remaining else stomper.disconnect())


class Stomp(protocol.Protocol):
    def __init__(self):
        self.worker = Worker()
        self.buffer = StompBuffer()
        self.closed = defer.Deferred()

    def connectionMade(self):
        # StompBuffer cannot read heart-beats, and by default none are asked for.
        self.transport.write(stomper.connect("", "", "localhost").encode())

    def dataReceived(self, data):
        self.buffer.appendData(data.decode())
        while frame := self.buffer.getOneMessage():
            self.transport.write(self.worker.react(frame).encode())

    def connectionLost(self, reason):
        self.closed.callback(None)


async def consume(reactor):
    host, _, port = ADDRESS.rpartition(":")
    endpoint = endpoints.TCP4ClientEndpoint(reactor, host, int(port))
    stomp = await endpoints.connectProtocol(endpoint, Stomp())
    await stomp.closed


with Connection(ADDRESS) as connection:
    for job in JOBS:
        connection.send(QUEUE, job)
task.react(consume)
