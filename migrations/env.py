"""Runs the revisions inside the transaction that `stompbroker.store.upgrade` has opened."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
