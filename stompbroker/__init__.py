"""A STOMP message broker. The public API is `stompbroker.client` and `stompbroker.testing`."""

__version__ = "0.1.0"
