"""stomper builds and parses frames; the socket is its user's."""

import socket

import pytest
from stomper import stomp_10, stomp_11
from stomper.stompbuffer import StompBuffer

from tests.real_clients.support import JOBS
from tests.support import PATIENCE


class Session:
    def __init__(self, link, builders):
        self.builders = builders
        self.engine = builders.Engine(testing=True)
        self._link = link
        self._buffer = StompBuffer()

    def write(self, frame):
        self._link.sendall(frame.encode())

    def read(self):
        while (frame := self._buffer.getOneMessage()) is None:
            if not (data := self._link.recv(65536)):
                return None
            self._buffer.appendData(data.decode())
        return frame

    def subscribe(self, queue, ack="auto"):
        identity = ["1"] if self.builders is stomp_11 else []
        self.write(self.builders.subscribe(queue, *identity, ack=ack))


@pytest.fixture(params=[stomp_10, stomp_11], ids=["1.0", "1.1"])
def session(request, broker):
    builders = request.param
    with socket.create_connection((broker.host, broker.port), PATIENCE) as link:
        session = Session(link, builders)
        session.write(builders.connect("any", "any", *(["/"] if builders is stomp_11 else [])))
        connected = session.read()
        session.engine.react(connected)
        assert connected["headers"]["version"] == builders.STOMP_VERSION
        assert session.engine.sessionId
        yield session


def test_sends_receives_with_prefetch_one_and_acknowledges(session, observer, queue):
    def work():
        for job in JOBS:
            session.write(session.builders.send(queue, job))
        subscribe = session.builders.Frame()
        subscribe.cmd = "SUBSCRIBE"
        subscribe.headers = {"destination": queue, "id": 1, "ack": "client"}
        subscribe.headers["activemq.prefetchSize"] = 1
        session.write(subscribe.pack())
        for turn in range(3):
            message = session.read()
            yield message["body"]
            if turn < 2:
                session.write(session.engine.react(message))
        session.write(session.builders.disconnect())

    observer.check_worker(work())


def test_engine_acknowledges_an_auto_subscription_and_stays_connected(session, observer, queue):
    session.subscribe(queue)
    for job in JOBS:
        observer.send(job)
        message = session.read()
        assert (message["cmd"], message["body"]) == ("MESSAGE", job)
        session.write(session.engine.react(message))


def test_buffer_keeps_up_with_a_burst(session, queue):
    jobs = [str(number) for number in range(500)]
    session.write("".join(session.builders.send(queue, job) for job in jobs))
    session.subscribe(queue, ack="client")
    assert [session.read()["body"] for _ in jobs] == jobs


def test_text_that_is_not_ascii_does_not_upset_the_buffer(session, queue):
    session.write(session.builders.send(queue, "héllo") + session.builders.send(queue, "next"))
    session.subscribe(queue)
    assert [session.read()["body"], session.read()["body"]] == ["héllo", "next"]


def test_transactions_and_unsubscribe(session, observer, queue):
    builders = session.builders
    session.subscribe(queue, ack="client")
    session.write(builders.unsubscribe("1" if builders is stomp_11 else queue))
    for job, end in ("aborted", builders.abort), ("committed", builders.commit):
        session.write(builders.begin("t") + builders.send(queue, job, "t") + end("t"))
    message = observer.next()
    assert (message.text, message.headers.get("redelivered")) == ("committed", None)


@pytest.mark.parametrize("session", [stomp_11], ids=["1.1"], indirect=True)
def test_disconnect_without_a_blank_line_gets_its_receipt(session):
    session.write(stomp_11.disconnect("bye"))
    assert session.read() == {"cmd": "RECEIPT", "headers": {"receipt-id": "bye"}, "body": ""}
    assert session.read() is None
