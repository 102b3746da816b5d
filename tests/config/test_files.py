"""Included files, and the files that variables name."""

from pathlib import Path

import pytest

from stompbroker.config import ConfigError, load
from tests.config.support import ALICE, read, refusal

MAIN = "[broker]\ninclude = conf.d/*.ini\n"
URL = "postgresql://app:s3cret#;@db/x"


@pytest.fixture
def load_files(tmp_path, monkeypatch):
    folder = tmp_path / "my [app]*"
    (folder / "conf.d").mkdir(parents=True)
    monkeypatch.chdir(folder)

    def run(main, others=(), **environ):
        for name, text in {"main.ini": main, **dict(others)}.items():
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(Path("main.ini"), environ)

    return run


def test_included_files_read_as_part_of_the_main_one(load_files):
    others = {
        "conf.d/users.ini": ALICE.replace("\n", "\r\n").encode("utf-16"),
        "conf.d/more.ini": "[user:alice]\nconsole = read\n[limits]\nmax_headers = 7",
        "conf.d/users.ini~": "not read",
        "conf.d/._users.ini": "not read",
    }
    settings = load_files(MAIN, others, STOMPBROKER_LIMITS_MAX_HEADERS="8")
    assert (settings.users["alice"].console, settings.limits.max_headers) == ("read", 8)
    assert load(Path("main.ini").absolute(), {}).users == settings.users


def test_a_path_is_relative_to_the_file_that_holds_it(load_files):
    text = "[broker]\ntls_key = k.pem\n[host:shop]\nurl = sqlite:///shop.db"
    settings = load_files(MAIN, {"conf.d/a.ini": text})
    assert settings.broker.tls_key == Path("conf.d/k.pem").absolute()
    assert settings.store_url("shop") == f"sqlite:///{Path.cwd()}/conf.d/shop.db"
    assert settings.store.url == f"sqlite:///{Path.cwd()}/stompbroker.db"


def test_a_pattern_may_match_nothing_or_the_main_file_or_one_file_twice(load_files):
    main = "[broker]\ninclude = conf.d/*.ini, *.ini, users.ini"
    assert list(load_files(main, {"users.ini": ALICE}).users) == ["alice"]


def test_a_variable_says_what_to_include(load_files):
    others = {"conf.d/a.ini": "wrong", "users.ini": ALICE}
    assert load_files(MAIN, others, STOMPBROKER_BROKER_INCLUDE="users.ini").users


@pytest.mark.parametrize(
    ("include", "text", "error"),
    [
        ("conf.d/*", "[log]\nlevl = info", "conf.d/a.ini, line 2: unknown key 'levl'"),
        ("conf.d/*", "level = info", "conf.d/a.ini, line 1: a setting must come after a section"),
        ("conf.d/*", "[log]\nlevel = info", "line 2: level .* another value, on main.ini, line 4"),
        ("conf.d/*", "[broker]\ninclude = b.ini", "a.ini, line 2: only the main file may include"),
        ("conf.d/*", "[broker]\nlisten = 0.0.0.0:1", "a.ini, line 2: listen .* no users"),
        ("gone.ini", "", "main.ini, line 2: cannot read gone.ini: No such file"),
        ("gone/*.ini", "", "main.ini, line 2: cannot list gone: No such file"),
        ("*/a*.ini", "", "only a file's name may have a wildcard"),
        ("conf.d", "", r"conf.d is a folder; name its files, as in conf.d/\*.ini"),
    ],
)
def test_a_mistake_names_its_file_and_line(load_files, include, text, error):
    with pytest.raises(ConfigError, match=error):
        load_files(f"[broker]\ninclude = {include}\n[log]\nlevel = error", {"conf.d/a.ini": text})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [URL, f"{URL}\n", f'\r\n "{URL}" \r\n\r\n'])
def test_a_variable_may_name_a_file_that_holds_the_value(tmp_path, text, encoding):
    (tmp_path / "url").write_bytes(text.encode(encoding))
    settings = read("[store]\nurl = sqlite:///a", STOMPBROKER_STORE_URL_FILE=f"{tmp_path}/url")
    assert (settings.store.url, settings.warnings) == (URL, ())


@pytest.mark.parametrize(
    ("variable", "text", "cause"),
    [
        ("STORE_URL", "", "bad value for url"),
        ("STORE_URL", f"{URL}\ns3cret", "there are 2 lines"),
        ("STORE_URL", f"{URL}\0s3cret", "a control character"),
        ("STORE_MAX_SIZE", "s3cret", "bad value for max_size"),
        ("STORE_ULR", URL, "did you mean url?"),
    ],
)
def test_a_bad_file_is_named_and_never_quoted(tmp_path, variable, text, cause):
    (tmp_path / "value").write_text(text)
    error = refusal("", **{f"STOMPBROKER_{variable}_FILE": f"{tmp_path}/value"})
    assert error.startswith(f"STOMPBROKER_{variable}_FILE ({tmp_path}/value): ")
    assert cause in error
    assert "s3cret" not in error


def test_a_file_must_be_there_and_be_the_only_source():
    assert "cannot read /gone: No such file" in refusal("", STOMPBROKER_STORE_URL_FILE="/gone")
    assert "s3cret" not in refusal("", STOMPBROKER_STORE_URL_FILE=URL)
    both = {"STOMPBROKER_STORE_URL": URL, "STOMPBROKER_STORE_URL_FILE": "/gone"}
    assert refusal("", **both).endswith("STOMPBROKER_STORE_URL is set too; keep one of them")
    assert read("", STOMPBROKER_STORE_URL_FILE="") == read("")
