import re
from dataclasses import replace
from pathlib import Path

from stompbroker.config import Policy, Settings, load
from stompbroker.config.sections import SECTIONS, declarations
from tests.config.support import read

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "config.example.ini"


def test_example_gives_every_setting_with_its_default_and_explanation():
    shown, comment = {}, []
    for line in EXAMPLE.read_text().splitlines():
        line = line.removeprefix("#")
        if line.startswith(";"):
            comment.append(line.removeprefix("; "))
            continue
        if line.startswith("["):
            kind = re.match(r"\[(\w+)", line)[1]
        elif line:
            key, _, default = line.partition("=")
            shown[kind, key.strip()] = (default.strip(), " ".join(comment))
        comment = []
    assert shown == {
        (kind, key): (declaration.default, declaration.explanation)
        for kind, section in SECTIONS.items()
        for key, declaration in declarations(section).items()
        if (kind == "topic") == (declaration.only == "topic")
    }


def test_example_loads_as_the_defaults():
    settings = load(EXAMPLE, {})
    assert settings.policy("queue", "any") == settings.policy("topic", "any") == Policy()
    assert settings.warnings == ()
    assert settings.store.url == f"sqlite:///{ROOT}/stompbroker.db"
    assert replace(settings, rules=(), store=Settings().store) == Settings()


def test_the_manuals_examples_load_as_it_says():
    manual = (ROOT / "docs/reference/settings.md").read_text()
    first, policies, exchanges = map(read, re.findall(r"```ini\n(.*?)```", manual, re.DOTALL))
    assert first.policy("queue", "orders").retry_delays == (10, 60, 1800)
    assert policies.policy("queue", "orders.bulk") == Policy(prefetch=500, max_crashes=3)
    assert exchanges.broker.dialect == "rabbitmq"
