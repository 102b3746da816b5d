"""Bodies that are too large for one request, while their parts arrive. Any thread may use this."""

import secrets
import threading

from stompbroker.operations.errors import Invalid, NotFound

# The one that has waited longest makes way for a new one, which bounds what abandoned ones hold.
MOST_OPEN = 4


class Uploads:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, bytearray] = {}

    def add(self, upload: str | None, part: bytes, max_body: int) -> str:
        with self._lock:
            body = bytearray() if upload is None else self._pop(upload)
            if len(body) + len(part) > max_body:
                raise Invalid(f"the body is larger than max_body ({max_body} bytes)")
            body += part
            if len(self._open) >= MOST_OPEN:
                del self._open[next(iter(self._open))]
            upload = upload or secrets.token_hex(12)
            self._open[upload] = body
        return upload

    def take(self, upload: str) -> bytes:
        with self._lock:
            return bytes(self._pop(upload))

    def _pop(self, upload: str) -> bytearray:
        if upload not in self._open:
            raise NotFound("the upload of its body has ended, or has made way for others")
        return self._open.pop(upload)
