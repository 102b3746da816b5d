"""The same exchanges for both brokers, and ways to observe either."""

from tests.compat.support import LAST, UNDER_TEST, Client
from tests.support.other_broker import GUEST

KEPT = {"durable": "true", "auto-delete": "false", "exclusive": "false"}

EXCHANGES = {"events": "topic", "jobs": "direct", "alerts": "fanout", "shop.eu": "topic"}
BINDINGS = [("orders.#", "billing"), ("*.paid", "billing"), ("#.eu", "europe")]

SETTINGS = "[broker]\ndialect = rabbitmq\nwebsocket_listen = 127.0.0.1:0\n"
SETTINGS += "[topic:stream.>]\nretain = 1h\n"
SETTINGS += "".join(f"[exchange:{name}]\ntype = {kind}\n" for name, kind in EXCHANGES.items())
SETTINGS += "[exchange:standing]\ntype = topic\n"
SETTINGS += "".join(f"bindings = {key} -> {queue}\n" for key, queue in BINDINGS)

_LASTING = {"vhost": "/", "durable": True, "auto_delete": False, "arguments": {}}
_STANDING = {"vhost": "/", "source": "standing", "destination_type": "queue", "arguments": {}}
DEFINITIONS = {
    "exchanges": [
        {"name": name, "type": kind, **_LASTING}
        for name, kind in {**EXCHANGES, "standing": "topic"}.items()
    ],
    "queues": [{"name": name, **_LASTING} for name in ("billing", "europe")],
    "bindings": [{"routing_key": key, "destination": to, **_STANDING} for key, to in BINDINGS],
}


def differs(*, ours, rabbitmq, **versions):
    """The side of the broker under test. `rabbitmq4` is given where it is not as `rabbitmq`."""
    return ours if UNDER_TEST == "stompbroker" else versions.get(UNDER_TEST, rabbitmq)


def dead_letters_to(queue):
    return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}


class RabbitClient(Client):
    def connect(self, headers=(), /, **more):
        return super().connect({**GUEST, **dict(headers)}, **more)

    def declare(self, destination, headers=(), /):
        """Leaves behind what a SUBSCRIBE makes."""
        self.unsubscribe(self.subscribe(destination, headers))

    def drain(self, queue):
        """Takes all that waits in the queue of this name, whatever its arguments."""
        return super().drain(f"/amq/queue/{queue}")

    def held(self, destination):
        """The messages that are still to come, with none acknowledged."""
        self.send(destination, LAST)
        found = []
        while (message := self.receive()).text != LAST:
            found.append(message)
        return found

    def refuses(self, command, headers=(), /, **more):
        """Whether the frame gets an ERROR. RabbitMQ may send the receipt first."""
        self.write(command, headers, receipt="asked", **more)
        try:
            self.write("BEGIN", transaction="probe", receipt="probe")
        except ConnectionError:
            return True
        awaited = {"asked", "probe"}
        while awaited:
            if (frame := self.read()) is None or frame.command == "ERROR":
                return True
            awaited.discard(frame.headers.get("receipt-id"))
        self.request("ABORT", transaction="probe")
        return False
