"""Each setting that is declared either applies to a running broker or is said to need a restart.

A new setting needs a case in one of the `*_cases` modules, or a value in `FIXED`.
"""

import pytest

from stompbroker.config.sections import SECTIONS, declarations
from tests.production.reload import dialect_cases, limit_cases, policy_cases, server_cases  # noqa: F401
from tests.production.reload.cases import CASES
from tests.production.reload.support import admitted
from tests.support.transports import TRANSPORTS

# Another value for each setting that needs a restart.
FIXED = {
    ("broker", "listen"): "127.0.0.1:1",
    ("broker", "tls_listen"): "off",
    ("broker", "websocket_listen"): "127.0.0.1:1",
    ("broker", "websocket_tls_listen"): "off",
    ("store", "url"): "sqlite:///other.db",
    ("admin", "listen"): "127.0.0.1:1",
    ("admin", "tls"): "yes",
    ("cluster", "listen"): "127.0.0.1:1",
    ("cluster", "advertise"): "127.0.0.1:1",
    ("cluster", "node"): "other",
    ("host", "url"): "sqlite:///other.db",
}
# The two kinds of policy share their declarations, so a key has its case under one of them.
DECLARED = {
    (kind, key): declared
    for kind, section in SECTIONS.items()
    for key, declared in declarations(section).items()
    if kind not in ("queue", "topic") or kind == (declared.only or "queue")
}


def header_of(site, kind):
    names = dict.fromkeys(("queue", "topic", "exchange"), site.name)
    name = (names | {"user": "alice", "host": "shop"}).get(kind)
    return f"{kind}:{name}" if name else kind


def test_every_setting_has_a_case():
    fixed = {name for name, declared in DECLARED.items() if declared.restart}
    assert fixed == FIXED.keys()
    assert DECLARED.keys() - fixed - CASES.keys() == set()


@pytest.mark.parametrize(
    ("kind", "key", "show"),
    [
        pytest.param(kind, key, show, id=f"{kind}-{key}-{show.__name__}")
        for (kind, key), functions in CASES.items()
        for show in functions
    ],
)
def test_it_applies(site, kind, key, show):
    header, answers = header_of(site, kind), []

    def change(value, **beside):
        answers.append(site.reload(header, **{key: value}, **beside))

    if kind in ("queue", "topic"):
        site.reload(header)
    show(site, change)
    assert f"[{header}] {key}" in answers[-1]["applied"]
    assert answers[-1]["needs_restart"] == []


@pytest.mark.parametrize(("kind", "key"), FIXED)
def test_it_is_said_to_need_a_restart_and_the_rest_applies(site, kind, key):
    header = header_of(site, kind)
    if (kind, key) == ("cluster", "listen"):
        site.edit("store", url="postgresql://127.0.0.1:1/unused")
    site.send("kept")
    site.edit("limits", max_headers=999)
    logged = len(site.broker.log())
    answer = site.reload(header, **{key: FIXED[kind, key]})
    assert f"[{header}] {key}" in answer["needs_restart"]
    assert f"[{header}] {key}" in site.broker.log()[logged:]
    assert answer["applied"] == ["[limits] max_headers"]
    assert site.reload()["needs_restart"] == answer["needs_restart"]
    assert all(admitted(site.dial(transport)) for transport in TRANSPORTS)
    assert site.consumer().receive().text == "kept"
    assert not (site.broker.folder / "other.db").exists()
