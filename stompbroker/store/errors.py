"""Why a store cannot be used. Each message is one line, and holds no password."""


class StoreError(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(" ".join(line.strip() for line in message.splitlines()))


class StoreBusy(StoreError):
    """Another broker holds the store."""


class StoreUnreachable(StoreError):
    """The database server does not answer."""


class NotWritten(StoreError):
    """None of a write was kept, and the store is still sound."""


class NoRoom(NotWritten):
    """The write did not fit."""
