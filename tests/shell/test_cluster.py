"""Commands that are given to a node which does not serve their host."""

from functools import partial

from tests.cluster.conftest import cluster  # noqa: F401
from tests.cluster.support import all_served, declare
from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.shell.test_transfer import lines


def test_any_node_takes_the_commands_of_any_host(shell, cluster):  # noqa: F811
    first, second = cluster.start("ab", declare("shop"))
    all_served(first)
    run = partial(shell, url=first.console_url)
    moved = run("move-host", "shop", "--to", "b", typed=b"y\n")
    assert moved[:2] == (0, b"Host shop is served by b.\n")
    assert ["shop", "serving", "b"] in [line.split() for line in run("hosts").out.splitlines()]
    rows = {line.split()[0]: line for line in run("nodes").out.splitlines()}
    assert "shop" in rows["b"] and "shop" not in rows["a"]

    bodies = ["small", "x" * 1_100_000]
    given = lines(*({"body": body} for body in bodies), {"headers": {"priority": "high"}})
    imported = run("import", "q", "--vhost", "shop", "--json", stdin=given).json
    assert imported["count"] == 2 and imported["error"].startswith("line 3: ")
    assert [each["body"] for each in run("export", "q", "--vhost", "shop").records] == bodies
    assert run("purge", "q", "--all", "--vhost", "shop", typed=b"y\n").status == 0
    assert "imported" in second.log() and "imported" not in first.log()
