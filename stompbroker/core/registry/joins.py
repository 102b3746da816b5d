"""Joins readers to the destinations that they name or match, now and later."""

from stompbroker.core.delivery.destination import Destination, Reader
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.headers.address import Address
from stompbroker.core.registry.wildcard_index import (
    PatternIndex,
    Prefix,
    WildcardIndex,
    prefix_of,
    prefixes_of,
)
from stompbroker.patterns import KeyPattern, Pattern


class Joins:
    def __init__(self) -> None:
        self._patterns: dict[Reader, dict[Address, Pattern | KeyPattern]] = {}
        self._readers: PatternIndex[tuple[Reader, Address]] = PatternIndex()
        self._destinations: WildcardIndex[Destination] = WildcardIndex()

    def join(self, reader: Reader, destination: Destination, named: bool = True) -> None:
        if reader not in destination.readers:
            destination.readers[reader] = named
            reader.joined[destination] = None
            reader.join(destination)

    def _part(self, reader: Reader, destination: Destination) -> None:
        reader.leave(destination)
        del destination.readers[reader], reader.joined[destination]

    def add_wildcards(self, reader: Reader) -> Steps:
        for name in reader.addresses:
            if name.wildcard:
                yield from self.add_wildcard(reader, name)

    def add_wildcard(self, reader: Reader, wildcard: Address) -> Steps:
        if wildcard not in (patterns := self._patterns.setdefault(reader, {})):
            patterns[wildcard] = wildcard.pattern
            self._readers.add((reader, wildcard), wildcard)
        for destination in self.near(wildcard):
            self._match(reader, wildcard, destination)
            yield None

    def remove_reader(self, reader: Reader) -> Steps:
        for wildcard in self._patterns.pop(reader, ()):
            self._readers.remove((reader, wildcard), wildcard)
            yield None
        for destination in list(reader.joined):
            if destination in reader.joined:
                self._part(reader, destination)
                yield None

    def narrow(self, reader: Reader) -> Steps:
        """It has lost some of its addresses. It stays joined to what the others lead to."""
        addresses, patterns = reader.addresses, self._patterns.setdefault(reader, {})
        wanted = set(addresses)
        for wildcard in [each for each in patterns if each not in wanted]:
            del patterns[wildcard]
            self._readers.remove((reader, wildcard), wildcard)
        for destination in list(reader.joined):
            if reader.addresses is not addresses:
                wanted = set(addresses := reader.addresses)
            if destination in reader.joined and (name := destination.name) is not None:
                near = [each for owner, each in self._readers.near(name) if owner is reader]
                named = destination.readers[reader] = name in wanted
                if not (named or any(patterns[each].matches(name.name) for each in near)):
                    self._part(reader, destination)
            yield None

    def add_destination(self, destination: Destination) -> Steps:
        """Wildcards that come later find it at once. The steps join those that are there."""
        name, prefixes = destination.name, _prefixes(destination)
        self._destinations.add(destination, prefixes)
        return self._match_all(self._readers.near(name) if name and prefixes else [], destination)

    def remove_destination(self, destination: Destination) -> None:
        self._destinations.remove(destination, _prefixes(destination))
        for reader in list(destination.readers):
            self._part(reader, destination)

    def near(self, wildcard: Address) -> list[Destination]:
        """Every destination that the wildcard matches, among some that it does not."""
        return self._destinations.find([prefix_of(wildcard.kind, wildcard.name)])

    def _match_all(self, near: list[tuple[Reader, Address]], destination: Destination) -> Steps:
        for reader, wildcard in near:
            self._match(reader, wildcard, destination)
            yield None

    def _match(self, reader: Reader, wildcard: Address, destination: Destination) -> None:
        """Either may have gone since the steps began."""
        name, pattern = destination.name, self._patterns.get(reader, {}).get(wildcard)
        assert name is not None
        matches = pattern is not None and pattern.matches(name.name)
        if matches and not destination.gone and reader.may_read(name):
            self.join(reader, destination, named=False)


def _prefixes(destination: Destination) -> list[Prefix]:
    """None for a destination that no wildcard may match."""
    name = destination.name
    return [] if name is None or name.temporary else prefixes_of(name.kind, name.name)
