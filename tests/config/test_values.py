import pytest

from stompbroker.config import AUTO, HostPort
from tests.config.support import FOLDER, read, refusal

MB = 1024 * 1024


@pytest.mark.parametrize(
    ("kind", "key", "spellings", "expected"),
    [
        ("limits", "max_body", ["10MB", "10 MB", "10mb", "10M", "10MiB", "10485760"], 10 * MB),
        ("limits", "max_body", ["1.5GB", "1,536 MB"], 1536 * MB),
        ("limits", "max_headers", ["10000", "10_000", "10,000", "10 000"], 10000),
        ("limits", "connect_timeout", ["90s", "90 S", "1.5m", "1m30s", "90 seconds"], 90.0),
        ("admin", "warn_after", ["100ms", "0.1s", ".1 sec"], 0.1),
        ("admin", "warn_after", ["0", "0s"], 0.0),
        ("admin", "listen", ["", "off", "None"], None),
        ("admin", "listen", ["[::1]:0"], HostPort("::1", 0)),
        ("admin", "listen", ["LocalHost:80"], HostPort("localhost", 80)),
        ("log", "format", ["json", "JSON"], "json"),
        ("broker", "tls_key", ["tls/key.pem", "./tls/key.pem"], FOLDER / "tls/key.pem"),
        (
            "broker",
            "websocket_origins",
            ["HTTPS://A.example:443/, http://[::1]:3000, *"],
            ("https://a.example", "http://[::1]:3000", "*"),
        ),
        ("broker", "websocket_origins", ["file://", "FILE:///"], ("file://",)),
        ("store", "url", ["sqlite:///a/100%.db"], f"sqlite:///{FOLDER}/a/100%.db"),
        ("store", "url", ["sqlite:////var/a.db", "SQLite:////var/a.db"], "sqlite:////var/a.db"),
        ("store", "url", ["postgres://h/d", "postgresql+psycopg://h/d"], "postgresql://h/d"),
        ("queue", "prioritized", ["yes", "On", "TRUE", "1"], True),
        ("queue", "persistent", ["no", "Off", "false", "0"], False),
        ("queue", "prefetch", ["auto", "Auto"], AUTO),
        ("queue", "prefetch", ["0"], 0),
        ("queue", "window_size", ["0"], 0),
        ("queue", "window_size", ["", "-1"], None),
        ("queue", "max_rate", ["0.5", ".5/s"], 0.5),
        ("queue", "retry_delays", [""], ()),
        ("queue", "retry_delays", ["0, 500ms,1h", "0s, 0.5 s, 60m,"], (0, 0.5, 3600)),
        ("queue", "dead_letter_queue", ["Dead", "/queue/Dead"], "Dead"),
    ],
)
def test_spellings_of_a_value_read_the_same(kind, key, spellings, expected):
    for text in spellings:
        settings = read(f"[{kind}]\n{key} = {text}")
        section = settings.policy(kind, "a") if kind == "queue" else getattr(settings, kind)
        value = getattr(section, key)
        assert (value, type(value)) == (expected, type(expected)), text


@pytest.mark.parametrize(
    ("kind", "key", "texts", "cause"),
    [
        ("limits", "max_body", ["", "-1", "1,5GB", "lots"], "expected a size"),
        ("limits", "max_body", ["10 MBs"], "did you mean mb?"),
        ("limits", "max_body", ["1.000"], "whole number of bytes"),
        ("limits", "max_body", ["0", "99999999999TB"], "expected from 1 to"),
        ("limits", "max_headers", ["0", "-1", "1.000", "1,00", "ten"], "whole number from 1"),
        ("limits", "max_selector_depth", ["101"], "from 1 to 100"),
        ("limits", "connect_timeout", ["", "5000", "1,5s", "1m30", "inf"], "with its unit"),
        ("limits", "connect_timeout", ["0"], "above 0"),
        ("limits", "connect_timeout", ["5 secnds"], "did you mean seconds?"),
        ("limits", "connect_timeout", ["99999d"], "at most 3650d"),
        ("broker", "listen", ["61613", ":61613", "::1:80", "tcp://a:1", "a"], "HOST:PORT"),
        ("broker", "listen", ["127.0.0.1:65536"], "0 to 65535"),
        ("broker", "listen", ["127.0.0:1", "[nope]:1"], "not a valid IP address"),
        ("broker", "websocket_origins", ["a.example", "https://a.example/app"], "with no path"),
        ("log", "level", ["warn"], "did you mean warning?"),
        ("log", "format", ["xml"], "expected one of plain, json"),
        ("queue", "persistent", ["yse"], "did you mean yes?"),
        ("queue", "prefetch", ["atuo"], "whole number or auto"),
        ("queue", "max_rate", ["0", "0,5", "nan"], "above 0"),
        ("queue", "retry_delays", ["0,5s", "1,2,3"], "give each delay a unit"),
        ("queue", "retry_delays", ["1s 5s 30s"], "put commas between"),
        ("queue", "dead_letter_queue", ["", "a.>", "a.*", "a,b", "/topic/a"], "one queue"),
        ("user:a", "send", ["orders.>"], "must start with /queue/ or /topic/"),
        ("user:a", "send", ["/queue/a /queue/b", "/queue/a;/topic/b"], "put commas between"),
        ("user:a", "send", ["/queue/orders*"], "stand alone between dots"),
        ("user:a", "send", ["/queue/a.>.b"], "must be the last part"),
    ],
)
def test_a_bad_value_is_refused_with_its_line_and_cause(kind, key, texts, cause):
    for text in texts:
        message = refusal(f"[{kind}]\n{key} = {text}")
        assert message.startswith(f"settings, line 2: bad value '{text}' for {key}: ")
        assert cause in message


@pytest.mark.parametrize(
    "url", ["", "a.db", "mysql://h/d", "sqlite://", "sqlite://a.db", "sqlite:///:memory:"]
)
def test_a_store_is_a_sqlite_file_or_postgresql(url):
    assert "bad value for url: expected" in refusal(f"[store]\nurl = {url}")


@pytest.mark.parametrize(
    ("text", "loopback"),
    [
        ("127.0.0.1:1", True),
        ("127.8.8.8:1", True),
        ("[::1]:1", True),
        ("localhost:1", True),
        ("0.0.0.0:1", False),
        ("[::]:1", False),
        ("localhost.example:1", False),
        ("127.0.0.1.example:1", False),
    ],
)
def test_an_address_prints_as_written_and_knows_if_it_is_loopback(text, loopback):
    address = HostPort.parse(text)
    assert (str(address), address.is_loopback) == (text, loopback)
