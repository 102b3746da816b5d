"""Why a store cannot be used. Each message is one line, and holds no password."""


class StoreError(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(" ".join(line.strip() for line in message.splitlines()))


class StoreBusy(StoreError):
    """Another broker holds the store."""


class StoreUnreachable(StoreError):
    """The database server does not answer."""


class NoRoom(StoreError):
    """A write did not fit. None of it was kept, and the store is still sound."""
