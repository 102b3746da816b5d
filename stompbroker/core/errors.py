"""How the core says no."""


class Refused(Exception):
    """A request that was not carried out. The text is one line and names the cause."""


class Full(Refused):
    """The request was sound, but the store or the queue has no room for it now."""


def quoted(value: str) -> str:
    """A user's text, short and on one line, for an error or a log."""
    return repr(value if len(value) <= 120 else value[:117] + "...")
