"""A queue, and the structures that it dispatches from."""
