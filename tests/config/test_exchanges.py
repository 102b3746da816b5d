import pytest

from stompbroker.config import ConfigError, Exchange
from stompbroker.config.changes import compare
from tests.config.support import HASH, read


def test_a_hash_in_a_binding_is_a_wildcard_and_elsewhere_a_comment():
    settings = read(
        "[exchange:e]\nbindings = # -> all, #.eu->europe, a.# -> /queue/a  # three\n"
        "bindings = *.b -> b ; lines add up"
    )
    wanted = ("#", "all"), ("#.eu", "europe"), ("a.#", "a"), ("*.b", "b")
    assert settings.exchanges["e"] == Exchange("topic", wanted)


def test_a_host_has_the_common_exchanges_and_its_own():
    settings = read(
        "[host:shop]\ndialect = artemis\n[exchange:e]\ntype = fanout\nbindings = a\n"
        "[shop/exchange:e]\nbindings = b\n[shop/exchange:own]\n"
        f"[user:ann]\npassword_hash = {HASH}\nhosts = *\ndialect = rabbitmq"
    )
    shop, default = settings.for_host("shop"), settings.for_host("default")
    assert shop.exchanges["e"] == Exchange("fanout", (("", "b"),))
    assert default.exchanges["e"] == Exchange("fanout", (("", "a"),))
    assert set(shop.exchanges) - set(default.exchanges) == {"own"}
    assert (shop.dialect_of(None), default.dialect_of(None)) == ("artemis", "activemq")
    assert shop.dialect_of(shop.users["ann"]) == "rabbitmq"


def test_a_reload_names_what_changed():
    before = read("[exchange:e]\nbindings = a -> a")
    after = read("[broker]\ndialect = rabbitmq\n[exchange:e]\nbindings = b -> a\n[exchange:f]")
    applied = "[broker] dialect", "[exchange:e] bindings", "[exchange:f] added"
    assert compare(before, after).applied == applied


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[exchange:e]\ntype = headers", "headers exchange is not supported"),
        ("[exchange:amq.match]", "the only exchanges that start with amq."),
        ("[exchange:amq.direct]\ntype = topic", "always direct"),
        ("[exchange:a/b]", "needs a name of letters"),
        ("[exchange:e]\nbindings = orders", "needs a key"),
        ("[exchange:e]\nbindings = a -> b c -> d", "put commas"),
        ("[exchange:e]\nbindings = a -> b.*", "one queue"),
        ("[broker]\ndialect = rabbit", "did you mean rabbitmq"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, cause):
    with pytest.raises(ConfigError, match=f"line [12]: .*{cause}"):
        read(text)
