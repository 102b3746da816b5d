"""Settled messages that are kept: their table, reading it, trimming it and copying it."""
