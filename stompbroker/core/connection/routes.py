"""Where one connection's destination names lead, and the temporary ones that it owns."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import Address, parse_addresses

if TYPE_CHECKING:
    from stompbroker.core.connection.connection import Connection

MOST_REMEMBERED = 1000


class Routes:
    def __init__(self, client: Connection) -> None:
        self._connection = client
        self._directory = client.broker.directory
        self._known: dict[str, list[Destination]] = {}
        self.temporary: set[Address] = set()

    def for_send(self, text: str) -> list[Destination]:
        route = self._known.get(text)
        if route is not None:
            for destination in route:
                if destination.gone:
                    break
            else:
                return route
        names = parse_addresses(text, self._connection.id)
        for name in names:
            if name.wildcard:
                raise Refused(f"destination {quoted(text)} is a wildcard, which cannot be sent to")
            self._connection.rights.check_send(name)
        if len(self._known) >= MOST_REMEMBERED:
            self._known.clear()
        route = self._known[text] = [self.open(name) for name in names]
        return route

    def open(self, name: Address) -> Destination:
        if name.belongs_to(self._connection.id):
            self.temporary.add(name)
        elif name.temporary and self._directory.find(name) is None:
            raise Refused(f"destination {quoted(str(name))} has gone with its owner's connection")
        return self._directory.open(name)

    def reply_to(self, text: str) -> str:
        """The header as others must see it to reach a temporary destination."""
        if not text.strip() or (self._connection.rights.user is None and "/temp-" not in text):
            return text
        names = parse_addresses(text, self._connection.id)
        for name in names:
            self._connection.rights.check_reply_to(name)
            if name.belongs_to(self._connection.id):
                self.open(name)
        return ",".join(map(str, names)) if any(name.temporary for name in names) else text

    def as_owner_sees(self, reply_to: str) -> str:
        return reply_to.replace(
            f"/remote-temp-queue/{self._connection.id}-", "/temp-queue/"
        ).replace(f"/remote-temp-topic/{self._connection.id}-", "/temp-topic/")

    def close(self) -> None:
        for name in self.temporary:
            if (destination := self._directory.find(name)) is not None:
                self._directory.delete(destination)
