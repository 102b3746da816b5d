from pathlib import Path

import pytest

from stompbroker.config import ConfigError, loads

FOLDER = Path("/etc/stompbroker")
HASH = f"scrypt:32768:8:1:{'ab' * 16}:{'cd' * 32}"
ALICE = f"[user:alice]\npassword_hash = {HASH}\n"


def read(text, **environ):
    return loads(text, folder=FOLDER, environ=environ)


def refusal(text, **environ):
    with pytest.raises(ConfigError) as caught:
        read(text, **environ)
    return str(caught.value)
