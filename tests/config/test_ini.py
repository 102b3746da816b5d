import codecs
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stompbroker.config import ConfigError, HostPort, Policy, Settings, ini, load
from stompbroker.config.sections import SECTIONS, declarations
from tests.config.support import HASH, read, refusal

SAMPLE = """\
[broker]
listen = 127.0.0.1:61614
memory_limit = 10MB
[store]
url = postgresql://app:p%40ss#1;x@db/broker
[queue:Café.>]
prioritized = yes
retry_delays = 1s, 2m
"""


def each_value(template):
    return re.sub(r" = (.*)", template, SAMPLE)


SAVED_FORMS = {
    "plain": SAMPLE.encode(),
    "bom": SAMPLE.encode("utf-8-sig"),
    "crlf": SAMPLE.replace("\n", "\r\n").encode(),
    "cr": SAMPLE.replace("\n", "\r").encode(),
    "no final newline": SAMPLE.strip().encode(),
    "dos end mark": SAMPLE.encode() + b"\x1a",
    "utf-16": SAMPLE.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + SAMPLE.encode("utf-16-be"),
    "utf-16-le without bom": SAMPLE.encode("utf-16-le"),
    "utf-16-be without bom": SAMPLE.encode("utf-16-be"),
    "utf-32": SAMPLE.encode("utf-32"),
    "utf-32 without bom": SAMPLE.encode("utf-32-le"),
    "utf-16 cut in a comment": (SAMPLE + "; end").encode("utf-16")[:-1],
    "latin-1 comment": "; café\n".encode("latin-1") + SAMPLE.encode(),
    "upper case": re.sub(r"(?m)^\[?\w+", lambda key: key[0].upper(), SAMPLE).encode(),
    "hyphens": SAMPLE.replace("_", "-").encode(),
    "colons": each_value(r": \1").encode(),
    "no spaces": each_value(r"=\1").encode(),
    "no-break spaces": SAMPLE.replace(" ", "\xa0").encode(),
    "semicolon comments": SAMPLE.replace("\n", " ; it's [so]\n").encode(),
    "hash comments": SAMPLE.replace("\n", '\t# a = "b"\n').encode(),
    "double quotes": each_value(r' = "\1"').encode(),
    "single quotes and comment": each_value(r" = '\1' ; why").encode(),
    "curly quotes": each_value(" = \u201c\\1\u201d").encode(),
    "quoted items": SAMPLE.replace("1s, 2m", '"1s", "2m",').encode(),
    "ragged indentation": "".join(
        " " * depth + line for depth, line in enumerate(SAMPLE.splitlines(True))
    ).encode(),
    "spaced headers": SAMPLE.replace("[", "[ ").replace("queue:", "queue : ").encode(),
    "joined to itself": SAMPLE.encode("utf-8-sig") * 2,
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_reads_the_same_however_it_was_saved(form, tmp_path):
    file = tmp_path / "broker.ini"
    file.write_bytes(SAVED_FORMS[form])
    loaded = load(file, {})
    assert loaded.broker.listen == HostPort("127.0.0.1", 61614)
    assert loaded.broker.memory_limit == 10 * 1024 * 1024
    assert loaded.store.url == "postgresql://app:p%40ss#1;x@db/broker"
    assert loaded.policy("queue", "Café.a") == Policy(prioritized=True, retry_delays=(1, 120))


def test_quotes_keep_a_comment_sign_in_a_value():
    loaded = read('[queue]\ndead_letter_queue = "dead ; #1" ; note')
    assert loaded.policy("queue", "a").dead_letter_queue == "dead ; #1"


def test_a_comment_alone_is_an_empty_value():
    assert read("[admin]\nlisten =    ; off").admin.listen is None


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("listen = a:1", 1, "after a section header"),
        ("\r\n\r\n[broker", 3, "section header alone on its line"),
        ("[broker] listen = a:1", 1, "section header alone on its line"),
        ("[queue]\nretry_delays = 1s,\n  5s", 3, "on one line"),
        ('[log]\nlevel = "info', 2, "closing quote is missing"),
        ('[log]\nlevel = "info" debug', 2, "text after the value's closing quote"),
        ("[queue]\ndead_letter_queue = a\0b", 2, "control character"),
        ("[log]\nlevel = info\n[log]\nlevel = debug", 4, "already has another value, on line 2"),
    ],
)
def test_a_line_that_cannot_be_read_is_named(text, line, cause):
    message = refusal(text)
    assert message.startswith(f"settings, line {line}: ")
    assert cause in message


def test_a_name_in_an_unknown_encoding_is_refused_not_guessed(tmp_path):
    file = tmp_path / "broker.ini"
    file.write_bytes(SAMPLE.encode("latin-1"))
    with pytest.raises(ConfigError, match=r"broker\.ini, line 6: .*save the file as UTF-8"):
        load(file, {})


@pytest.mark.parametrize("filler", ["\r", " ", "]", "1", '"', "a ", "1,", "1s"])
def test_very_long_input_is_refused_with_a_short_message(filler):
    run = filler * 200_000
    for text in (f"[{run}!", f"[log]\nx{run}x = 1", f"[queue]\nretry_delays = 1{run}!"):
        assert len(refusal(text)) < 300


def accepted_or_refused_in_one_line(text):
    try:
        return isinstance(read(text), Settings)
    except ConfigError as error:
        return str(error).isprintable() and str(error).startswith("settings")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([b"", b"[broker]\n", codecs.BOM_UTF16, codecs.BOM_UTF32]), st.binary())
def test_arbitrary_bytes_are_accepted_or_refused(start, data):
    assert accepted_or_refused_in_one_line(ini.decode(start + data))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, len(SAMPLE)), st.integers(0, 5), st.binary(max_size=5))
def test_a_damaged_file_is_accepted_or_refused(position, lost, inserted):
    data = SAMPLE.encode()
    damaged = data[:position] + inserted + data[position + lost :]
    assert accepted_or_refused_in_one_line(ini.decode(damaged))


FRAGMENTS = [*"019.,-:[]*>~/'\" \u0663\xb2", "9" * 30, "e9", "nan", "MB", "s", "/queue/", HASH]
NEAR_VALUES = st.lists(st.sampled_from([*FRAGMENTS, "sqlite:///"]), max_size=5).map("".join)


@pytest.mark.parametrize("kind", SECTIONS)
@settings(derandomize=True, deadline=None, max_examples=100)
@given(value=NEAR_VALUES | st.text())
def test_any_value_of_any_key_is_accepted_or_refused(kind, value):
    header = "[user:a]" if kind == "user" else f"[{kind}]"
    for key in declarations(SECTIONS[kind]):
        assert accepted_or_refused_in_one_line(f"{header}\n{key} = {value}")
