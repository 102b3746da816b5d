"""Destinations, lanes, windows, retries and transactions. No sockets and no SQL."""
