"""What every page shares: its navigation, and templates that are compiled ahead."""

# ruff: noqa: F811
from stompbroker.admin import warm_up
from stompbroker.config import loads
from stompbroker.passwords import hash_password
from tests.support.browser import browser, page  # noqa: F401
from tests.support.idle_node import standby_app


def test_every_template_is_compiled_ahead_and_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(warm_up, "PAUSE", 0)
    settings = loads("", folder=tmp_path)
    templates = standby_app(settings).jinja_env
    warm_up.compile_ahead(templates).join()
    kept = {template.name for template in templates.cache.values()}
    assert kept == set(templates.list_templates(["html"])) > {"overview.html", "actions/job.html"}


def test_the_whole_navigation_shows_at_every_width(page, start_broker, connect):
    user = f"[user:operations-on-call]\npassword_hash = {hash_password('x')}\nconsole = admin"
    broker = start_broker(f"[broker]\nallow_anonymous = yes\n[admin]\nwarn_after = 0s\n{user}")
    connect(broker).send("/queue/unread")
    page.goto(broker.console_url)
    page.get_by_label("User name").fill("operations-on-call")
    page.get_by_label("Password").fill("x")
    page.keyboard.press("Enter")
    page.locator("#nav .badge").wait_for()
    for width in 320, 390, 704, 705, 768, 1248, 1249, 1280:
        page.set_viewport_size({"width": width, "height": 700})
        for part in "#nav", "html":
            hidden = page.locator(part).evaluate("part => part.scrollWidth - part.clientWidth")
            assert hidden == 0, (width, part)
        session, brand = (page.locator(part).bounding_box() for part in (".session", ".brand"))
        assert session["y"] < brand["y"] + brand["height"], width
