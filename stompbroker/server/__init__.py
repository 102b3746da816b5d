"""STOMP sessions, and the transports that carry them."""
