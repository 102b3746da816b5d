"""The register of how each setting is shown to apply."""

from collections import defaultdict

CASES = defaultdict(list)


def case(kind, key):
    """Registers a function of a site and `change`, which sets the key and reloads."""

    def register(function):
        CASES[kind, key].append(function)
        return function

    return register
