import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from stompbroker.cli import _parser
from tests.config.support import HASH, read

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_readmes_example_prints_its_message(start_broker):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    program = example.replace("61613", str(start_broker().port))
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "hello\n"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\((docs/[^)#]*\.md)", (ROOT / "README.md").read_text())
    assert {ROOT / target for target in linked} == set(PAGES[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_load_without_a_warning(page):
    for text in re.findall(r"```ini\n(?!\[Unit\])(.*?)```", page.read_text(), re.DOTALL):
        assert read(text.replace("scrypt:...", HASH)).warnings == ()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_flags_that_exist(page):
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)
    script = "".join(blocks).replace("\\\n", "")
    for line in re.findall(r"(?:^ *|\$ |\| |bin/)stompbroker (.*)", script, re.MULTILINE):
        words = shlex.split(re.split(r" [|<>] ", line)[0])
        assert _parser(words[0]).parse_args(words).run
