"""Joins readers to the destinations that they name or match, now and later."""

from stompbroker.core.delivery.destination import Destination, Reader
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.headers.address import Address
from stompbroker.core.registry.wildcard_index import Prefix, WildcardIndex, prefix_of, prefixes_of
from stompbroker.patterns import Pattern


class Joins:
    def __init__(self) -> None:
        self._patterns: dict[Reader, list[Pattern]] = {}
        self._readers: WildcardIndex[Reader] = WildcardIndex()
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
        if patterns := [Pattern(name.name) for name in reader.addresses if name.wildcard]:
            self._patterns[reader] = patterns
            self._readers.add(reader, _wanted_prefixes(reader))
            for destination in self._destinations.find(_wanted_prefixes(reader)):
                self._match(reader, destination)
                yield None

    def remove_reader(self, reader: Reader) -> Steps:
        if self._patterns.pop(reader, None):
            self._readers.remove(reader, _wanted_prefixes(reader))
        for destination in list(reader.joined):
            if destination in reader.joined:
                self._part(reader, destination)
                yield None

    def add_destination(self, destination: Destination) -> Steps:
        """Wildcards that come later find it at once. The steps join those that are there."""
        self._destinations.add(destination, _prefixes(destination))
        return self._match_all(self._readers.find(_prefixes(destination)), destination)

    def remove_destination(self, destination: Destination) -> None:
        self._destinations.remove(destination, _prefixes(destination))
        for reader in list(destination.readers):
            self._part(reader, destination)

    def near(self, wildcard: Address) -> list[Destination]:
        """Every destination that the wildcard matches, among some that it does not."""
        return self._destinations.find([prefix_of(wildcard.kind, wildcard.name)])

    def _match_all(self, readers: list[Reader], destination: Destination) -> Steps:
        for reader in readers:
            self._match(reader, destination)
            yield None

    def _match(self, reader: Reader, destination: Destination) -> None:
        """Either may have gone since the steps began."""
        name = destination.name
        assert name is not None
        matches = any(each.matches(name.name) for each in self._patterns.get(reader, ()))
        if matches and not destination.gone and reader.may_read(name):
            self.join(reader, destination, named=False)


def _prefixes(destination: Destination) -> list[Prefix]:
    """None for a destination that no wildcard may match."""
    name = destination.name
    return [] if name is None or name.temporary else prefixes_of(name.kind, name.name)


def _wanted_prefixes(reader: Reader) -> list[Prefix]:
    return [prefix_of(name.kind, name.name) for name in reader.addresses if name.wildcard]
