"""Finding trouble, and keeping the warnings that stand."""
