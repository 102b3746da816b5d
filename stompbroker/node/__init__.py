"""A node: the virtual hosts of one process, when each is served, and the reload of all of them."""
