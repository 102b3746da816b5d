"""Whole connections against the real core and a real SQLite store, on an injected clock.

`scenario` draws the features and steps from a seed, and `steps` carries them out on the `rig`.
The oracle knows only what clients and operators can see. `clients` has what each client has
written and been told, and `ledger` what may therefore have become of each message. `deliveries`
judges every frame as it is written, and `audit` the whole broker whenever it has come to rest.
"""
