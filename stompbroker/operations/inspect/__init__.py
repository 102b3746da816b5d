"""Reading the broker's state, without changing it."""
