"""What someone does with `make demo`, in a real browser."""

# ruff: noqa: F811
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.support import Visitor
from tests.support import PATIENCE, wait_until
from tests.support.browser import browser, page  # noqa: F401

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Its console's URL. Ctrl-C must end it quietly, and leave no process and no file."""
    scratch = tmp_path_factory.mktemp("demo")
    with subprocess.Popen(
        [sys.executable, DEMO],
        env={**os.environ, "TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A test run in the background ignores SIGINT, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            os.killpg(process.pid, signal.SIGINT)
            _, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode, errors) == (0, "")
    assert list(scratch.iterdir()) == []
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def warning(page, kind):
    return page.locator(f"[data-kind={kind}]")


def test_the_first_screen_shows_each_trouble_and_spares_the_healthy_queue(page, demo):
    page.goto(demo)
    expect(warning(page, "unmatched-messages").filter(has_text="paint")).to_contain_text("red")
    expect(warning(page, "starved-selector")).to_contain_text("Gold")
    expect(warning(page, "hoarding-consumer")).to_contain_text("prefetch")
    expect(warning(page, "dead-letters")).to_contain_text("12")
    expect(page.locator("#warnings > li").first).to_contain_text("consumers have all gone")
    expect(page.locator("#warnings > li")).to_have_count(5)
    expect(page.locator("#warnings")).not_to_contain_text("orders")
    expect(page.locator("#queue-reports")).to_contain_text("drains in")


def test_a_warning_leads_to_the_clause_that_failed_beside_the_real_value(page, demo):
    page.goto(demo)
    warning(page, "starved-selector").get_by_role("link", name="Why is it waiting?").click()
    verdict = page.locator("#verdicts tbody tr")
    expect(verdict).to_contain_text("selector mismatch")
    expect(verdict.locator(".clause dd")).to_have_text(["tier = 'gold'", "tier is 'Gold'"])


def test_no_page_is_wider_than_a_phone(page, demo):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in "", "queues/paint", "queues/paint/messages", "consumers", "connections", "send":
        page.goto(demo + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_dead_letters_are_retried_to_their_own_queue(page, demo):
    page.goto(demo)
    warning(page, "dead-letters").get_by_role("link", name="Review them").click()
    page.get_by_role("button", name="Retry all").click()
    page.get_by_role("button", name="Retry 12 messages").click()
    expect(page.get_by_text("Retried 12 messages.")).to_be_visible()
    wait_until(lambda: Visitor(demo).get("/api/v1/queues/invoices").json["acknowledged"] >= 12)
    page.goto(demo)
    expect(warning(page, "dead-letters")).to_have_count(0)
    expect(warning(page, "starved-selector")).to_be_visible()


def test_the_capped_hoarder_comes_back_and_the_backlog_drains(page, demo):
    page.goto(demo)
    warning(page, "hoarding-consumer").get_by_role("link", name="Cap and disconnect").click()
    page.get_by_role("button", name="Cap and disconnect").click()
    expect(page.get_by_text("Capped the prefetch of thumbnails at 1.")).to_be_visible()

    def drained_by_both():
        queue = Visitor(demo).get("/api/v1/queues/thumbnails").json
        assert queue["in_flight"] <= 2
        return queue["consumers"] == 2 and queue["ready"] < 340

    wait_until(drained_by_both)
    page.goto(demo)
    expect(warning(page, "hoarding-consumer")).to_have_count(0)
