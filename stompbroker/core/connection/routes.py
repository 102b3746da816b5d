"""Where one connection's destination names lead, and the temporary ones that it owns."""

from collections.abc import Generator

from stompbroker.core.broker import Broker
from stompbroker.core.connection.foreign import ForeignForms
from stompbroker.core.connection.rights import Rights
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.engine.agenda import Steps, Wait
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import Address, parse_addresses
from stompbroker.core.registry.directory import joined

MOST_REMEMBERED = 1000


class Routes:
    def __init__(self, broker: Broker, peer: Peer, rights: Rights) -> None:
        self._context = broker.context
        self._directory = broker.directory
        self.foreign_forms = ForeignForms(broker, peer)
        self._peer = peer
        self._rights = rights
        self._known: dict[str, list[Destination]] = {}

    def known(self, text: str) -> list[Destination] | None:
        """Where a SEND goes, if that was worked out before and still holds."""
        route = self._known.get(text)
        if route is None:
            return None
        for destination in route:
            if destination.gone:
                return None
        return route

    def lead_to(self, text: str, destination: Destination) -> None:
        """For an operator, who may send to a destination that clients cannot name."""
        self._known[text] = [destination]

    def parse(self, text: str) -> tuple[Address, ...]:
        names = parse_addresses(text, self._peer.id)
        if any(name.wildcard for name in names):
            raise Refused(f"destination {quoted(text)} is a wildcard, which cannot be sent to")
        return names

    def check(self, text: str) -> tuple[Address, ...]:
        for name in (names := self.parse(text)):
            self._rights.check_send(name)
            for queue in self.bound_queues(name):
                self._rights.check_send(queue)
        self.foreign_forms.in_destination(text)
        return names

    def bound_queues(self, name: Address) -> list[Address]:
        """Those that a user must also have the right to send to, as the settings bind them."""
        if name.kind == "queue" or name.temporary or self._rights.user is None:
            return []
        return [
            Address("queue", each) for each in self._directory.feeds.configured.queues_for(name)
        ]

    def resolve(self, text: str) -> Generator[Wait | None, None, tuple[list[Destination], bool]]:
        """Where a SEND goes, and whether it is a composite.

        A caller that gives up takes its temporary destination with it. That is no fault of whoever
        answers, so the answer is dropped.
        """
        if (route := self.known(text)) is not None:
            return route, len(route) > 1
        names, route = self.check(text), []
        for name in names:
            if self._has_gone(name):
                self._peer.forgive()
            else:
                route.append(destination := self.open(name))
                yield from joined(destination)
            yield None
        if len(self._known) >= MOST_REMEMBERED:
            self._known.clear()
        if len(route) == len(names):
            self._known[text] = route
        return route, len(names) > 1

    def _has_gone(self, name: Address) -> bool:
        foreign = name.temporary and not name.belongs_to(self._peer.id)
        return foreign and self._directory.find(name) is None

    def open(self, name: Address) -> Destination:
        if name.belongs_to(self._peer.id):
            self._peer.temporary.add(name)
        return self._directory.open(name)

    def reply_to(self, text: str) -> str:
        """The header as others must see it to reach a temporary destination."""
        mixed = len(self._context.settings.dialects) > 1
        if not text.strip() or (self._rights.user is None and not mixed and "/temp-" not in text):
            return text
        names = parse_addresses(text, self._peer.id)
        for name in names:
            for each in (name, *self.bound_queues(name)):
                self._rights.check_reply_to(each)
            if name.belongs_to(self._peer.id):
                self.open(name)
        # Only a name with its prefix means the same in every dialect.
        spell_out = mixed or any(name.temporary for name in names)
        return ",".join(map(str, names)) if spell_out else text

    def forget(self) -> None:
        """The rights by which the routes were checked have changed."""
        self._known.clear()

    def close(self) -> Steps:
        self.forget()
        for name in sorted(self._peer.temporary):
            if (destination := self._directory.find(name)) is not None:
                self._directory.delete(destination)
            yield None
