from tests.config.support import HASH

RABBITMQ = """
[broker]
dialect = rabbitmq
[exchange:events]
bindings = orders.# -> billing, #.eu -> billing, *.paid -> audit
[exchange:jobs]
type = direct
[exchange:dead]
type = fanout
bindings = morgue
"""
NAMED = {"durable": "true", "auto-delete": "false"}


def user(name, **keys):
    lines = "".join(f"{key} = {value}\n" for key, value in keys.items())
    return f"[user:{name}]\npassword_hash = {HASH}\n{lines}"


def login(world, name, headers=()):
    return world.connect(headers, user=world.settings.users[name])
