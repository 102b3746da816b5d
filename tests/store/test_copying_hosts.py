"""`backup` and `copy-store` where the settings declare virtual hosts."""

import pytest

from stompbroker.client import Connection
from tests.store.test_copying import refusal, stompbroker

HOSTS = "[host:shop]\n[host:mail]\n"
NAMES = "default", "shop", "mail"


def settings(url):
    return f"[store]\nurl = {url}\n{HOSTS}"


def held(broker):
    """The body of each host's message."""
    found = {}
    for host in NAMES:
        with Connection(broker.address, vhost=host) as connection:
            if message := connection.subscribe("/queue/a", prefetch=0).receive(timeout=0):
                found[host] = message.text
    return found


@pytest.fixture
def broker(start_broker, url):
    broker = start_broker(settings(url))
    for host in NAMES:
        with Connection(broker.address, vhost=host) as connection:
            connection.send("/queue/a", f"of {host}")
    return broker


def test_a_backup_has_every_host_or_the_one_named(broker, start_broker, tmp_path):
    config = "--config", broker.config_file
    every = stompbroker("backup", "monday.db", *config, cwd=tmp_path)
    written = [line.split()[1] for line in every.stdout.splitlines()]
    assert (every.returncode, written) == (0, ["monday.db", "monday.shop.db", "monday.mail.db"])
    restored = start_broker(settings(f"sqlite:///{tmp_path}/monday.db"))
    assert held(restored) == {host: f"of {host}" for host in NAMES}

    assert stompbroker("backup", tmp_path / "one.db", *config, "--vhost", "shop").returncode == 0
    assert held(start_broker(settings(f"sqlite:///{tmp_path}/one.db"))) == {"default": "of shop"}
    assert "no host 'shp'" in refusal("backup", tmp_path / "two.db", *config, "--vhost", "shp")


def test_a_host_that_fails_costs_no_other_its_backup(broker, tmp_path):
    (tmp_path / "monday.shop.db").write_text("taken")
    result = stompbroker("backup", tmp_path / "monday.db", "--config", broker.config_file)
    assert result.returncode == 1 and "host shop: " in result.stderr
    assert "monday.mail.db" in result.stdout
    assert (tmp_path / "monday.shop.db").read_text() == "taken"


def test_every_host_is_copied_and_comes_back(broker, url, start_broker, tmp_path, request):
    broker.stop()
    on_sqlite = url.startswith("sqlite")
    target = request.getfixturevalue("postgres_url") if on_sqlite else f"sqlite:///{tmp_path}/to.db"
    broker.config_file.write_text(f"{settings(url)}[host:own]\nurl = sqlite:///own.db")
    result = stompbroker("copy-store", url, target, "--config", broker.config_file)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        *(f"host {host}: copied and counted: queues 1, messages 1" for host in NAMES),
        "host own: left where it is, since it has a url of its own",
    ]
    assert held(start_broker(settings(target))) == {host: f"of {host}" for host in NAMES}


def test_hosts_are_copied_one_at_a_time(broker, url, start_broker, tmp_path):
    broker.stop()
    target = f"sqlite:///{tmp_path}/to.db"
    main = stompbroker("copy-store", url, target)
    assert main.returncode == 0 and "(mail, shop), and were not copied" in main.stderr
    assert stompbroker("copy-store", url, target, "--vhost", "shop").returncode == 0
    assert "absent" in refusal("copy-store", url, target, "--vhost", "absent")
    assert held(start_broker(settings(target))) == {"default": "of default", "shop": "of shop"}


def test_a_host_that_the_settings_no_longer_declare_is_named(broker, url, tmp_path):
    broker.stop()
    broker.config_file.write_text(f"[store]\nurl = {url}\n[host:shop]\n")
    result = stompbroker("copy-store", url, tmp_path / "to.db", "--config", broker.config_file)
    assert result.returncode == 0 and "(mail), and were not copied" in result.stderr
