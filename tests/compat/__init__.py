"""One suite for this broker and for ActiveMQ: `make test` runs the first, `make compat` the other.

A test that takes the `differs` fixture is a deliberate difference, and asserts both behaviours.
"""
