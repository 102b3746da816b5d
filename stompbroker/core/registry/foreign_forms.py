"""What is remembered of a client that spoke another broker's dialect."""

from typing import NamedTuple

from stompbroker.config import Dialect


class Sighting(NamedTuple):
    dialect: Dialect  # whose form it is
    destination: str
    connection_id: str
    user: str | None
    at: float  # monotonic
