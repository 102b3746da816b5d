"""The commands over the API. Each module has `COMMANDS`, a `Command` for each name in `cli`.

They import nothing of the broker itself, so that they start quickly.
"""
