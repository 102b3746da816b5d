import hashlib
import os
import pty
import subprocess
import sys

import pytest

from stompbroker.config import loads
from stompbroker.passwords import check_hash, hash_password, verify_password

COMMAND = [sys.executable, "-m", "stompbroker", "hash-password"]
TAIL = f"{'ab' * 16}:{'cd' * 32}"


def test_a_hash_matches_only_its_password():
    hashed = hash_password("pässword")
    assert verify_password("pässword", hashed)
    assert not any(verify_password(other, hashed) for other in ("Pässword", "", "\udc80", hashed))


def test_hashes_are_salted():
    assert hash_password("same") != hash_password("same")


def test_a_hash_carries_its_own_cost():
    digest = hashlib.scrypt(b"old", salt=bytes(16), n=16, r=2, p=3, dklen=32)
    assert verify_password("old", f"scrypt:16:2:3:{'00' * 16}:{digest.hex()}")


@pytest.mark.parametrize(
    "hashed",
    [
        "",
        "plain",
        f"scrypt:32768:8:1:{TAIL[:-2]}",
        f"scrypt:1000:8:1:{TAIL}",
        f"scrypt:1:8:1:{TAIL}",
        f"scrypt:65536:1:1:{TAIL}",
        f"scrypt:16777216:8:1:{TAIL}",
    ],
)
def test_an_unusable_hash_is_refused_and_matches_nothing(hashed):
    with pytest.raises(ValueError, match="stompbroker hash-password"):
        check_hash(hashed)
    assert not verify_password(hashed, hashed)


@pytest.mark.parametrize("piped", [b" p w ", b" p w \n", b"\xef\xbb\xbf p w \r\nmore\r\n"])
def test_a_piped_password_gives_a_hash_that_works_in_the_settings(piped, tmp_path):
    printed = subprocess.run(COMMAND, input=piped, capture_output=True, check=True).stdout.decode()
    settings = loads(f"[user:a]\npassword_hash = {printed}", folder=tmp_path)
    assert verify_password(" p w ", settings.users["a"].password_hash)


@pytest.mark.parametrize(
    ("piped", "cause"), [(b"", b"empty"), (b"\n", b"empty"), (b"\xe4", b"UTF-8"), (b"a\0", b"NUL")]
)
def test_an_unusable_password_is_refused(piped, cause):
    done = subprocess.run(COMMAND, input=piped, capture_output=True)
    assert (done.returncode, done.stdout) == (1, b"")
    assert cause in done.stderr


def type_on_a_terminal(first, second):
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        COMMAND, stdin=terminal, stdout=subprocess.PIPE, stderr=terminal, start_new_session=True
    ) as process:
        screen = b""
        for prompt, answer in ((b"Password: ", first), (b"Again: ", second)):
            while prompt not in screen:
                screen += os.read(keyboard, 1024)
            os.write(keyboard, answer + b"\n")
        printed = process.stdout.read().decode().strip()
    screen += os.read(keyboard, 1024)
    os.close(keyboard)
    os.close(terminal)
    return process.returncode, printed, screen


def test_a_terminal_asks_twice_and_shows_nothing():
    status, printed, screen = type_on_a_terminal(b"s3cret", b"s3cret")
    assert status == 0
    assert verify_password("s3cret", printed)
    assert b"s3cret" not in screen


def test_two_different_answers_give_no_hash():
    assert type_on_a_terminal(b"one", b"two")[:2] == (1, "")
