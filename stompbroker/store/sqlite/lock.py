"""The file beside a SQLite store that keeps other brokers out, and some disk space in reserve.

It cannot be the store's own file: closing any descriptor of that drops SQLite's locks on it.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from stompbroker.store.errors import StoreBusy, StoreError


class LockFile:
    def __init__(self, store: Path) -> None:
        self._path = f"{os.path.realpath(store)}-lock"
        try:
            while not self._take():
                pass
        except BlockingIOError:
            raise StoreBusy(f"the store {store} is in use by another broker") from None
        except OSError as error:
            raise StoreError(f"cannot open the store {store}: {error.strerror}") from error
        self.reserved = os.fstat(self._file).st_size

    def _take(self) -> bool:
        """False if its holder removed the file between our opening it and locking it."""
        self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        taken = False
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with suppress(FileNotFoundError):
                taken = os.path.samestat(os.fstat(self._file), os.stat(self._path))
        finally:
            if not taken:
                os.close(self._file)
        return taken

    def is_removed(self) -> bool:
        """True if the file has been deleted, after which it keeps nobody out."""
        return os.fstat(self._file).st_nlink == 0

    def measure_disk(self) -> os.statvfs_result:
        return os.fstatvfs(self._file)

    def reserve(self, size: int) -> None:
        """Holds this many bytes of the disk, or none if the disk has too few."""
        try:
            os.ftruncate(self._file, 0)
            if size and hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self._file, 0, size)
            else:
                os.pwrite(self._file, bytes(size), 0)
            self.reserved = size
        except OSError:
            self.reserved = 0
            with suppress(OSError):
                os.ftruncate(self._file, 0)

    def release(self) -> None:
        with suppress(OSError):
            if not self.is_removed():
                os.unlink(self._path)
        os.close(self._file)
