"""Several nodes on one PostgreSQL: who serves which host, and the channels between them."""
