"""Password hashes of the form `scrypt:N:r:p:SALT:DIGEST`, the last two in hex.

A hash carries its own cost, so the default can rise without voiding old ones. It has no character
that an ini file, a shell or a systemd unit would interpret.
"""

import hashlib
import hmac
import re
import secrets
from typing import NamedTuple

_FORM = re.compile(
    r"scrypt:([1-9]\d{0,7}):([1-9]\d?):([1-9]\d?):([0-9a-f]{32}):([0-9a-f]{64})", re.ASCII
)
_MAX_MEMORY = 256 * 1024 * 1024


class _Cost(NamedTuple):
    n: int
    r: int
    p: int


_COST = _Cost(n=2**15, r=8, p=1)


def hash_password(password: str) -> str:
    salt = secrets.token_bytes(16)
    digest = _derive(password, salt, _COST)
    return f"scrypt:{_COST.n}:{_COST.r}:{_COST.p}:{salt.hex()}:{digest.hex()}"


def verify_password(password: str, hashed: str) -> bool:
    """Slow on purpose, so call it off the reactor. A malformed hash matches no password."""
    try:
        cost, salt, digest = _split(hashed)
    except ValueError:
        return False
    return hmac.compare_digest(_derive(password, salt, cost), digest)


def check_hash(hashed: str) -> None:
    """Raise ValueError if `hashed` is unusable. It may be a password, so it is never quoted."""
    _split(hashed)


def _split(hashed: str) -> tuple[_Cost, bytes, bytes]:
    found = _FORM.fullmatch(hashed)
    if not found:
        raise ValueError("expected the whole line that `stompbroker hash-password` prints")
    n, r, p = cost = _Cost(*map(int, found.group(1, 2, 3)))
    defined = 1 < n < 2 ** (16 * r) and n.bit_count() == 1  # RFC 7914, section 2
    if not defined or 128 * n * r * p > _MAX_MEMORY:
        raise ValueError("its cost is out of range; make a new one: `stompbroker hash-password`")
    return cost, bytes.fromhex(found[4]), bytes.fromhex(found[5])


def _derive(password: str, salt: bytes, cost: _Cost) -> bytes:
    secret = password.encode("utf-8", "surrogatepass")
    n, r, p = cost
    return hashlib.scrypt(secret, salt=salt, n=n, r=r, p=p, maxmem=2 * _MAX_MEMORY, dklen=32)
