"""Rates, history and the scans that count what the core does not."""
