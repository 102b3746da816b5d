from itertools import permutations
from pathlib import Path

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.config import ConfigError, Policy, load, loads
from stompbroker.store import Database
from tests.api.support import Api
from tests.config.support import ALICE, HASH, read, refusal


def test_without_a_file_the_store_is_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load(None, {}).store.url == f"sqlite:///{tmp_path}/stompbroker.db"


def test_paths_are_relative_to_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/broker.ini").write_text("[broker]\ntls_key = key.pem")
    settings = load(Path("etc/broker.ini"), {})
    assert settings.broker.tls_key == tmp_path / "etc/key.pem"
    assert settings.store.url == f"sqlite:///{tmp_path}/etc/stompbroker.db"


@pytest.mark.parametrize("folder", ["a b", "why?", "a%20b", "100%", "a#b@c:é"])
def test_the_store_stays_in_a_folder_of_any_name(tmp_path, folder):
    (tmp_path / folder).mkdir()
    Database.open(loads("", folder=tmp_path / folder).store.url, None).close()
    assert [path.name for path in tmp_path.iterdir()] == [folder]
    assert (tmp_path / folder / "stompbroker.db").stat().st_size


@pytest.mark.parametrize(("name", "cause"), [("gone.ini", "No such file"), ("", "Is a directory")])
def test_a_file_that_cannot_be_read_is_named(tmp_path, name, cause):
    with pytest.raises(ConfigError, match=f"{tmp_path / name}: cannot read the settings: {cause}"):
        load(tmp_path / name, {})


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("[brokr]", "line 1: unknown section 'brokr'; did you mean broker?"),
        ("[queues:a]", "did you mean queue?"),
        ("[queue orders]", "as in [queue:NAME]"),
        ("[broker:a]", "[broker] takes no name"),
        ("[user]", "as in [user:alice]"),
        ("[queue:/topic/a]", "cannot name a topic"),
        ("[queue:a,b]", "expected one name or pattern, such as orders.>"),
        ("[broker]\nlisen = a:1", "line 2: unknown key 'lisen' in [broker]; did you mean listen?"),
        ("[queue]\nmaxCrashes = 1", "did you mean max_crashes?"),
        ("[broker]\nprefetch = 1", "prefetch belongs in [queue] or [topic]"),
        ("[log]\nmax_bdy = 1", "max_body belongs in [limits]"),
        ("[log]\nzzz = 1", "expected one of format, level"),
    ],
)
def test_an_unknown_name_gets_the_nearest_right_one(text, ending):
    assert refusal(text).endswith(ending)


@pytest.mark.parametrize(
    "text",
    [
        "[user:a]\npassword_hash = s3cret",
        "[user:a]\npassword = s3cret",
        "[user:a]\npassword_hash s3cret",
        "[user:a]\npassword_hash s3cret=",
        "[user:a]\npassword_hash =\ns3cret",
        "[user:a]\npassword_hash = 's3cret",
        "[user:a]\nconsole = scrypt:1:s3cret",
        "[user:a:s3cret]",
        "[store]\nurl = mysql://app:s3cret@db/x",
        "[store]\nurl = postgresql://app:s3cret@db/x\nurl = postgresql://app:s3cret@db/y",
        "[store]\nmax_size = postgresql://app:s3cret@db/x",
        "[broker]\nlisten = app:s3cret@host:1",
    ],
)
def test_a_refusal_never_repeats_a_secret(text):
    assert "s3cret" not in refusal(text)


def test_printing_the_settings_shows_no_secret():
    shown = repr(read(f"{ALICE}[store]\nurl = postgresql://app:s3cret@db/x"))
    assert "s3cret" not in shown
    assert HASH not in shown


def test_the_environment_overrides_the_file():
    settings = read(
        "[limits]\nmax_body = 1MB\nmax_headers = 5",
        STOMPBROKER_LIMITS_MAX_BODY="2 KB",
        STOMPBROKER_ADMIN_LISTEN="",
    )
    assert (settings.limits.max_body, settings.limits.max_headers) == (2048, 5)
    assert settings.admin.listen is None


def test_the_process_environment_is_the_default(monkeypatch):
    monkeypatch.setenv("STOMPBROKER_LOG_LEVEL", "debug")
    assert (load().log.level, load(None, {}).log.level) == ("debug", "info")


def test_a_policy_variable_is_the_widest_pattern():
    settings = read(
        "[queue]\nprefetch = 1\n[queue:a]\nprefetch = 2", STOMPBROKER_QUEUE_PREFETCH="3"
    )
    assert [settings.policy("queue", name).prefetch for name in "ab"] == [2, 3]
    assert settings.policy("topic", "b").prefetch is None


def test_unrelated_variables_are_left_alone():
    names = ["PASSCODE", "USER", "STORE", "ADMIN_SERVICE_HOST", "ADMIN_PORT_8161_TCP_ADDR"]
    assert read("", **{f"STOMPBROKER_{name}": "x" for name in names}) == read("")


def test_a_mistake_in_a_variable_names_it():
    assert refusal("", STOMPBROKER_LOG_LEVL="info") == (
        "STOMPBROKER_LOG_LEVL: unknown key 'levl' in [log]; did you mean level?"
    )
    assert refusal("", STOMPBROKER_LOG_LEVEL="a\nb").startswith(
        r"STOMPBROKER_LOG_LEVEL: bad value 'a\nb'"
    )


def test_each_key_comes_from_the_most_specific_pattern_in_any_order():
    sections = [
        "[queue]\npage_size = 1\nprefetch = 1\nmax_crashes = 1\nmax_length = 1\n",
        "[queue:a.>]\nprefetch = 2\nmax_crashes = 2\n",
        "[queue:a.*]\nmax_crashes = 3\n",
        "[queue:/queue/a.b]\nmax_length =\n",
    ]
    for order in permutations(sections):
        settings = read("".join(order))
        assert settings.policy("queue", "a.b") == Policy(page_size=1, prefetch=2, max_crashes=3)
        assert settings.policy("queue", "a").max_crashes == 2
        assert settings.policy("topic", "a.b") == Policy()


def test_a_wildcard_gets_only_the_policies_that_cover_it():
    settings = read("[queue:a.>]\nprefetch = 2\n[queue:a.*]\nprefetch = 3")
    names = ["a.*", "a.>", ">"]
    assert [settings.policy("queue", name).prefetch for name in names] == [3, 2, None]


@pytest.mark.parametrize("folder", ["my%20app", "what?"])
def test_the_broker_starts_and_reloads_in_a_folder_whose_name_has_url_syntax(
    tmp_path, connect, queue, folder
):
    with BrokerProcess(tmp_path / folder, "[broker]\ninclude = more*.ini\n[host:shop]") as broker:
        connect(broker, host="shop").send(queue, "kept")
        (broker.folder / "more.ini").write_text("[limits]\nmax_body = 10")
        assert Api(broker).post("/reload")["applied"] == ["[limits] max_body"]
        reader = connect(broker.restart(), host="shop")
        reader.subscribe(queue)
        assert reader.receive().text == "kept"
    assert [path.name for path in tmp_path.iterdir()] == [folder]
