"""The work of running a broker: moving its messages, and changing it while it serves."""
