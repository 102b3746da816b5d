"""What logins cost, counted in hashes. The test's thread stands in for the reactor."""

import threading
from queue import SimpleQueue

import pytest

from stompbroker.config import Settings, User
from stompbroker.core.errors import Refused
from stompbroker.passwords import hash_password, verify_password
from stompbroker.server import identity, logins
from stompbroker.server.guesses import FOR_NAME
from tests.support import PATIENCE

ALICE = User("alice", hash_password("right"))


class Desk:
    def __init__(self):
        self.posted = SimpleQueue()
        self.logins = logins.Logins(Settings(users={"alice": ALICE}), self.posted.put)
        self.hashed = []
        self.verdicts = []
        self.asked = 0

    def verify(self, password, hashed):
        assert threading.current_thread() is not threading.main_thread()
        self.hashed.append(hashed)
        return verify_password(password, hashed)

    def ask(self, login, passcode, host="host"):
        self.asked += 1
        headers = {"login": login, "passcode": passcode}
        try:
            self.logins.check(headers, f"{host}:1", (), self.verdicts.append)
        except Refused as refusal:
            self.verdicts.append(refusal)

    def turn(self):
        self.posted.get(timeout=PATIENCE)()

    def cost(self, login, passcode, times=1):
        before = len(self.hashed)
        for _ in range(times):
            self.ask(login, passcode)
        while len(self.verdicts) < self.asked:
            self.turn()
        return self.hashed[before:]


@pytest.fixture
def desk(monkeypatch):
    desk = Desk()
    monkeypatch.setattr(identity, "verify_password", desk.verify)
    yield desk
    desk.logins.close()


def test_thousands_with_the_right_password_cost_one_hash(desk):
    assert len(desk.cost("alice", "right", 5000)) == 1
    assert desk.cost("alice", "right", 5000) == []
    assert desk.verdicts == [ALICE] * 10_000


def test_those_who_share_a_check_are_answered_in_slices(desk):
    for _ in range(1000):
        desk.ask("alice", "right")
    assert desk.verdicts == []
    desk.turn()
    assert len(desk.verdicts) == logins.ANSWER_BATCH


@pytest.mark.parametrize("passcode", ["wrong", r" wr\cong"])
def test_an_unknown_user_costs_what_a_known_one_does(desk, passcode):
    assert desk.cost("nobody", passcode) == desk.cost("alice", passcode) != []


def test_the_password_of_the_user_whose_hash_was_tried_admits_no_unknown_name(desk):
    desk.cost("nobody", "right")
    assert str(desk.verdicts[0]) == "wrong login or passcode"


def test_a_remembered_password_is_no_quick_way_to_test_guesses(desk):
    desk.cost("alice", "right")
    for guess in (*map(str, range(FOR_NAME.burst + 10)), "right"):
        desk.ask("alice", guess)
    desk.cost("alice", "right")
    assert len(desk.hashed) == 1 + FOR_NAME.burst
    assert desk.verdicts.count(ALICE) == 1


def test_both_passwords_of_a_rotation_are_remembered_until_one_is_withdrawn(desk):
    new = hash_password("new")
    both = User("alice", f"{ALICE.password_hash} {new}")
    desk.logins.reconfigure(Settings(users={"alice": both}))
    assert [len(desk.cost("alice", each)) for each in ("right", "new") * 2] == [1, 2, 0, 0]
    assert desk.verdicts == [both] * 4
    desk.logins.reconfigure(Settings(users={"alice": User("alice", new)}))
    assert desk.cost("alice", "new") == []
    desk.cost("alice", "right")
    assert str(desk.verdicts[-1]) == "wrong login or passcode"


def test_a_password_that_is_withdrawn_during_its_check_admits_nobody(desk):
    desk.ask("alice", "right")
    checked = desk.posted.get(timeout=PATIENCE)
    desk.logins.reconfigure(Settings(users={"alice": User("alice", hash_password("new"))}))
    checked()
    assert str(desk.verdicts[0]) == "wrong login or passcode"


def test_a_user_with_only_a_certificate_costs_a_hash_and_takes_no_password(desk):
    desk.logins.reconfigure(Settings(users={"alice": ALICE, "bot": User("bot", certificate="b")}))
    assert desk.cost("bot", "right") == desk.cost("bot", "") == [ALICE.password_hash]
    assert set(map(str, desk.verdicts)) == {"wrong login or passcode"}


def test_one_host_cannot_fill_the_queue_and_many_cannot_overfill_it(desk, monkeypatch):
    monkeypatch.setattr(logins, "MOST_WAITING", 3)
    monkeypatch.setattr(logins, "MOST_WAITING_PER_HOST", 2)
    for number, host in enumerate("aaabc"):
        desk.ask("alice", "right" if host == "b" else str(number), host)
    desk.cost("alice", "right")  # shares the check that is waiting, so needs no room
    assert desk.verdicts.count(ALICE) == 2
    assert sum("too many logins" in str(each) for each in desk.verdicts) == 2
    assert len(desk.hashed) == 3
    desk.ask("alice", "another", "a")
    desk.turn()
    assert str(desk.verdicts[-1]) == "wrong login or passcode"


def test_no_password_is_kept(desk):
    desk.cost("alice", "right")
    assert "right" not in repr([vars(desk.logins), vars(desk.logins.identities.guesses)])
