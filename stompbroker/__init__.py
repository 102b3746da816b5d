"""A STOMP message broker. The public API is `stompbroker.client` and `stompbroker.testing`."""

# This comes before all other imports, because it decides whether the extensions are used.
from stompbroker import extensions  # noqa: F401

__version__ = "0.1.0"
