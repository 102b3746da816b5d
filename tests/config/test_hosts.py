from pathlib import Path

import pytest

from stompbroker.config import ConfigError, loads
from stompbroker.config.changes import compare
from tests.config.support import HASH

POSTGRESQL = "[store]\nurl = postgresql://db/jobs\n"


def read(text):
    return loads(text, folder=Path("/etc"))


def user(name, hosts):
    return f"[user:{name}]\npassword_hash = {HASH}\nhosts = {hosts}\n"


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("[host:shop]", "sqlite:////etc/stompbroker.shop.db"),
        ("[host:shop]\nurl = sqlite:///s.db", "sqlite:////etc/s.db"),
        (POSTGRESQL + "[host:shop]", "postgresql://db/jobs?stompbroker_host=shop"),
    ],
)
def test_a_host_has_a_store_of_its_own(text, url):
    assert read(text).for_host("shop").store.url == url


def test_a_host_has_its_own_limits_and_otherwise_the_common_ones():
    settings = read("[store]\nmax_size = 1GB\n[host:shop]\nmemory_limit = 1MB\nmax_connections = 3")
    shop, default = settings.for_host("shop"), settings.for_host("default")
    assert (shop.broker.memory_limit, shop.limits.max_connections) == (2**20, 3)
    assert shop.store.max_size == default.store.max_size == 2**30
    assert default.broker.memory_limit == 128 * 2**20


def test_a_policy_for_one_host_wins_there_and_nowhere_else():
    settings = read("[host:shop]\n[shop/queue:a.>]\nmax_length = 1\n[queue:a.>]\nmax_length = 2")
    lengths = [settings.for_host(each).policy("queue", "a.b").max_length for each in settings.hosts]
    assert lengths == [2, 1]


def test_who_may_use_which_host():
    hosts = "[host:shop]\n[host:lab]\n"
    assert read(hosts).hosts_of(None) == ["default", "shop", "lab"]
    users = user("ann", "shop") + user("root", "lab, *") + "[broker]\nallow_anonymous = yes"
    settings = read(hosts + users)
    assert settings.hosts_of(None) == ["default"]
    assert settings.hosts_of(settings.users["ann"]) == ["shop"]
    assert settings.hosts_of(settings.users["root"]) == ["lab", "default", "shop"]
    assert list(settings.for_host("lab").users) == ["root"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[host:Shop]", "line 1: a host's name has up to 32 lower-case letters"),
        ("[shop/queue:a]", "line 1: there is no .host:shop. section"),
        ("[host:shop]\n[shop/limits]", "line 2: .limits. cannot be for one host"),
        (user("ann", "shop"), "line 3: there is no .host:shop. section"),
        ("[host:a]\nurl = sqlite:///stompbroker.db", "line 2: the hosts default and a have one"),
        ("[cluster]\nlisten = 127.0.0.1:7000", "line 2: nodes share a PostgreSQL database"),
        (POSTGRESQL + "[cluster]\nlisten = 0.0.0.0:7000", "line 4: .* set advertise"),
    ],
)
def test_bad_hosts_are_refused_by_their_line(text, cause):
    with pytest.raises(ConfigError, match=cause):
        read(text)


def test_a_reload_keeps_what_needs_a_restart_and_names_both_kinds():
    wanted = read("[broker]\nlisten = 127.0.0.1:1\nmemory_limit = 1MB\n[host:shop]")
    changes = compare(read("[queue:a]\nmax_length = 1"), wanted)
    assert changes.needs_restart == ("[broker] listen",)
    assert changes.applied == ("[broker] memory_limit", "[queue:a] removed", "[host:shop] added")
    assert changes.settings.broker.listen.port == 61613
