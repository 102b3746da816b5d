"""Alembic's revisions of the store's schema. The broker applies them at start-up."""
