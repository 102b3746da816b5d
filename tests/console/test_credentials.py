import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from twisted.internet.task import Clock
from werkzeug.exceptions import TooManyRequests

from stompbroker.admin import credentials
from stompbroker.config import User
from stompbroker.passwords import hash_password, verify_password
from stompbroker.server import identity
from stompbroker.server.guesses import Guesses
from tests.support import wait_until

HERE, THERE = "192.0.2.1", "192.0.2.2"


@pytest.fixture(scope="module")
def users():
    return {name: User(name, hash_password(f"{name}'s")) for name in ("ada", "bob")}


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def check(users, clock):
    identities = identity.Identities(users, Guesses(clock.seconds))
    checker = credentials.Credentials(identities)
    return lambda *arguments: identities.users.proved_by(checker.check(*arguments))


class Hashes:
    """Counts the real hashes, and can hold them up."""

    def __init__(self):
        self.begun = 0
        self.may_finish = threading.Event()
        self.may_finish.set()

    def __call__(self, password, hashed):
        self.begun += 1
        self.may_finish.wait()
        return verify_password(password, hashed)


@pytest.fixture
def hashes(monkeypatch):
    monkeypatch.setattr(identity, "verify_password", spy := Hashes())
    return spy


def test_a_right_password_is_hashed_once_and_remembered_briefly(check, hashes, clock, users):
    assert [check("ada", "ada's", HERE) for _ in range(50)] == [users["ada"]] * 50
    assert hashes.begun == 1
    assert check("ada", "other", HERE) is None
    assert check("bob", "ada's", HERE) is None
    clock.advance(credentials.REMEMBER_FOR)
    assert check("ada", "ada's", HERE) == users["ada"]
    assert hashes.begun == 4


def test_an_unknown_name_costs_a_hash_and_no_password_opens_it(check, hashes):
    assert check("eve", "ada's", HERE) is None
    assert check("eve", "ada's", HERE) is None
    assert hashes.begun == 2


def test_a_guesser_waits_even_with_the_right_password_and_others_do_not(check, hashes, clock):
    assert check("ada", "ada's", HERE)
    for guess in range(5):
        assert check("ada", str(guess), HERE) is None
    with pytest.raises(TooManyRequests) as refusal:
        check("ada", "ada's", HERE)
    assert hashes.begun == 6
    assert check("ada", "ada's", THERE)
    assert check("bob", "bob's", HERE)
    clock.advance(refusal.value.retry_after)
    assert check("ada", "ada's", HERE)


def test_changing_the_name_or_the_ipv6_suffix_gives_no_more_guesses(check):
    for number in range(30):
        assert check(f"user{number}", "guess", f"2001:db8::{number + 1:x}") is None
    with pytest.raises(TooManyRequests):
        check("another", "guess", "2001:db8::ffff")
    assert check("ada", "ada's", "2001:db8:1::1")


def test_a_stale_password_holds_up_nobody_however_often_it_is_tried(check):
    for _ in range(8):
        assert check("ada", "stale", HERE) is None
    assert check("ada", "ada's", HERE)


def test_right_passwords_use_up_no_allowance(check, clock):
    for guess in range(4):
        assert check("ada", str(guess), HERE) is None
    assert all(check("ada", "ada's", HERE) for _ in range(10))
    assert check("ada", "fifth", HERE) is None
    with pytest.raises(TooManyRequests):
        check("ada", "sixth", HERE)


def test_guesses_at_other_names_spare_one_that_has_signed_in_from_there(check, monkeypatch):
    assert check("ada", "ada's", HERE)
    monkeypatch.setattr(identity, "verify_password", lambda *_: False)
    for number in range(30):
        assert check(f"user{number}", "guess", HERE) is None
    with pytest.raises(TooManyRequests):
        check("bob", "bob's", HERE)
    assert check("ada", "ada's", HERE)


def test_one_address_holds_few_threads_and_hashes_run_one_at_a_time(check, hashes):
    most = credentials.MAX_WAITING_PER_SOURCE
    hashes.may_finish.clear()
    with ThreadPoolExecutor(most + 4) as pool:
        try:
            guesses = [pool.submit(check, f"user{n}", "guess", HERE) for n in range(most + 3)]
            wait_until(lambda: sum(guess.done() for guess in guesses) == 3 and hashes.begun)
            rightful = pool.submit(check, "ada", "ada's", THERE)
            assert hashes.begun == 1
        finally:
            hashes.may_finish.set()
    assert sum(isinstance(guess.exception(), TooManyRequests) for guess in guesses) == 3
    assert rightful.result().name == "ada"
