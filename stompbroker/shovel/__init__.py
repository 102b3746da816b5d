"""Moves messages from one STOMP broker to another, as a client of both."""
