"""An action hits what its confirmation named, once, while other traffic flows."""

# ruff: noqa: F811
import threading
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from stompbroker.passwords import hash_password
from tests.console.support import Visitor, queue_path
from tests.support import wait_until
from tests.support.browser import browser, page  # noqa: F401
from tests.support.peer import Peer

ADA = f"[user:ada]\npassword_hash = {hash_password('secret')}\nconsole = admin"
DLQ = "/queue/ActiveMQ.DLQ"


@pytest.fixture(scope="module", autouse=True)
def traffic(broker):
    stop, passed = threading.Event(), []

    def flow():
        with Peer.dial(broker.port) as peer:
            peer.connect().subscribe("/queue/traffic")
            while not stop.wait(0.02):
                peer.send("/queue/traffic", persistent="true")
                peer.ack(peer.receive())
                passed.append(True)

    thread = threading.Thread(target=flow)
    thread.start()
    yield
    flowing = thread.is_alive()
    stop.set()
    thread.join()
    assert flowing and passed


@pytest.fixture
def visit(page, broker):
    return lambda path: page.goto(broker.console_url + path[1:])


def press(page, name):
    page.get_by_role("button", name=name).click()


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def expect_notice(page, tone, text):
    expect(page.locator(f".notice.{tone}")).to_contain_text(text)


def waiting(visitor, queue, query=""):
    items = visitor.get(f"/api/v1{queue_path(queue)}/messages?{query}").json["items"]
    return [item["preview"] for item in items]


def sign_in(page):
    page.get_by_label("User name").fill("ada")
    page.get_by_label("Password").fill("secret")
    press(page, "Sign in")


def test_a_tick_stays_with_its_message_after_going_back(page, visit, visitor, peer, queue):
    for number in range(8):
        peer.send(queue, f"body-{number}")
    visit(queue_path(queue) + "/messages")
    row(page, "body-4").get_by_role("checkbox").check()
    row(page, "body-4").get_by_role("link").first.click()
    expect(page.locator("#body")).to_have_text("body-4")
    peer.ack(*peer.pull(peer.subscribe(queue, prefetch=0)))
    page.go_back()
    expect(page.get_by_text("7 ready,")).to_be_visible()
    expect(page.locator("tr:has(:checked)")).to_contain_text("body-4")
    press(page, "Delete ticked")
    expect(page.locator("#named")).to_contain_text("body-4")
    press(page, "Delete 1 message")
    expect_notice(page, "good", "Deleted 1 message.")
    assert waiting(visitor, queue) == [f"body-{number}" for number in (1, 2, 3, 5, 6, 7)]


def test_a_schedule_that_fires_between_the_steps_is_still_deleted(
    page, visit, visitor, peer, queue
):
    def await_firing():
        before = visitor.ready(queue)
        wait_until(lambda: visitor.ready(queue) > before + 1)

    peer.send(queue, "tick", AMQ_SCHEDULED_PERIOD=300, AMQ_SCHEDULED_REPEAT=-1)
    visit(queue_path(queue) + "/messages?state=delayed")
    row(page, "tick").last.get_by_role("checkbox").check()
    await_firing()
    press(page, "Delete ticked")
    expect(page.locator("#named")).to_contain_text("recurring schedule, which this ends")
    await_firing()
    press(page, "Delete 1 message")
    expect_notice(page, "good", "Deleted 1 message.")
    expect(page.get_by_text("No message is delayed")).to_be_visible()
    assert visitor.get(f"/api/v1/schedules?destination={queue}").json["items"] == []


def test_a_purge_keeps_messages_whose_delay_ends_and_tells_what_it_missed(
    page, start_broker, connect, queue
):
    broker = start_broker("[queue:>]\nretry_delays = 3s")
    peer, visitor = connect(broker), Visitor(broker.console_url)
    subscription = peer.subscribe(queue, prefetch=0)
    for _ in range(30):
        peer.send(queue)
    page.goto(broker.console_url + queue_path(queue)[1:])
    for message in peer.pull(subscription, 30):
        peer.nack(message)
    press(page, "Purge")
    expect(page.get_by_role("heading", level=1)).to_have_text("Delete 30 messages?")
    wait_until(lambda: visitor.ready(queue) == 30)
    peer.pull(subscription, 2)
    peer.send(queue, "later")
    press(page, "Delete 30 messages")
    expect_notice(page, "warn", "Deleted 28 of 30 messages. 2 had been delivered or removed")
    assert waiting(visitor, queue, "state=ready") == ["later"]
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator("main .badge.warn")).to_have_text("partly done")


@pytest.mark.parametrize("how", ["double click", "slow double click", "two submissions"])
def test_send_acts_once(page, visit, visitor, peer, queue, how):
    peer.send(queue, "first")
    visit(f"/send?destination={queue}")
    page.get_by_label("Body").fill("only once")
    button = page.get_by_role("button", name="Send")
    if how == "double click":
        button.dblclick()
    elif how == "two submissions":
        page.evaluate(
            "fetch('/send', {method: 'POST', body: new FormData(send), redirect: 'manual'})"
        )
        button.click()
    else:
        button.click()
        expect_notice(page, "good", "Sent")
        page.wait_for_load_state()
        button.hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        page.wait_for_event("requestfinished", lambda request: request.resource_type == "fetch")
    expect_notice(page, "good", "Sent")
    expect(page.get_by_label("Body")).to_have_value("")
    assert waiting(visitor, queue) == ["first", "only once"]


def test_a_misspelt_target_is_called_new_before_it_is_made(page, visit, visitor, peer, queue):
    peer.send(queue, "a")
    peer.send("/queue/invoices")
    visit(queue_path(queue) + "/messages")
    press(page, "Move all")
    page.get_by_label("To the queue").fill("invocies")
    press(page, "Move 1 message")
    expect_notice(page, "warn", "would be a new queue. Did you mean /queue/invoices?")
    page.get_by_label("To the queue").fill("invoicse")
    press(page, "Create it and move")
    expect_notice(page, "warn", "/queue/invoicse does not exist yet")
    assert visitor.get("/queues/invocies").status == visitor.get("/queues/invoicse").status == 404
    press(page, "Create it and move")
    expect_notice(page, "good", "Moved 1 message to invoicse.")

    visit(f"/send?destination={queue}.new")
    page.get_by_label("Body").fill("b")
    press(page, "Send")
    expect_notice(page, "warn", "Nothing has been sent")
    press(page, "Create it and send")
    expect_notice(page, "good", "Sent")
    assert waiting(visitor, f"{queue}.new") == ["b"]


def test_a_durables_shown_address_takes_a_send(page, visit, broker, connect, topic):
    peer = connect(broker, {"client-id": f"a b/{topic[7:]}"})
    peer.subscribe(topic, {"activemq.subscriptionName": "prices"})
    visit(f"/queues?topic={topic[7:]}")
    address = page.locator("tbody th a").text_content()
    visit("/send")
    page.get_by_label("Destination").fill(address)
    page.get_by_label("Body").fill("for you")
    press(page, "Send")
    assert peer.receive().text == "for you"


def test_a_large_body_is_sent_and_one_too_large_is_kept(page, visit, peer, queue):
    body = '{"a":"é"},' * 58_000
    peer.subscribe(queue)
    visit(f"/send?destination={queue}")
    field = page.get_by_label("Body")
    field.evaluate("(field, text) => { field.hidden = true; field.value = text }", body)
    press(page, "Send")
    assert peer.receive().text == body
    expect_notice(page, "good", "Sent")
    field.evaluate("(field, text) => { field.hidden = true; field.value = text }", body * 2)
    press(page, "Send")
    expect(page.get_by_role("main")).to_contain_text("at most 1 MB, so nothing was done")
    page.get_by_role("link", name="Go back").click()
    page.wait_for_load_state()
    assert field.evaluate("field => field.value.length") == 2 * len(body)


def test_dead_letters_show_why_and_where_and_are_retried_by_cause(page, start_broker, connect):
    broker = start_broker("[queue:>]\nretry_delays =")
    peer, visitor = connect(broker), Visitor(broker.console_url)
    many = {f"h{number}": "x" for number in range(8)}
    for name, requeue in ("it's", "false"), ("it's", "false"), ("it's", "true"), ("b", "false"):
        peer.send(f"/queue/{name}", f"{name} {requeue}", many)
        peer.nack(*peer.pull(peer.subscribe(f"/queue/{name}", prefetch=0)), requeue=requeue)
    page.goto(broker.console_url + queue_path(DLQ)[1:] + "/messages")
    expect(row(page, "b false")).to_contain_text(
        "rejected by a NACK with requeue:false in /queue/b"
    )
    page.locator("#causes").get_by_role("button").first.click()
    press(page, "Retry 2 messages")
    expect_notice(page, "good", "Retried 2 messages.")
    assert waiting(visitor, DLQ) == ["it's true", "b false"]


def test_a_rare_cause_is_found_behind_a_common_one(page, start_broker, connect):
    broker = start_broker()
    peer = connect(broker)
    for cause in ["common"] * 400 + ["rare"]:
        headers = {"dlqDeliveryFailureCause": cause, "original-destination": "/queue/a"}
        peer.write("SEND", headers, destination=DLQ)
    peer.send("/queue/other")
    page.goto(broker.console_url + queue_path(DLQ)[1:] + "/messages")
    page.get_by_role("link", name="Look for other causes").click()
    expect(page.locator("#causes tbody th")).to_have_text("rare")


def test_a_scheduled_message_is_found_behind_ready_ones_and_cancelled(page, visit, peer, queue):
    for _ in range(200):
        peer.write("SEND", destination=queue)
    peer.send(queue, "the needle", AMQ_SCHEDULED_DELAY=7_230_000)
    visit(queue_path(queue) + "/messages")
    page.get_by_role("link", name="Delayed").click()
    expect(row(page, "the needle")).to_contain_text("due in 2 h")
    press(page, "Delete all delayed")
    expect(page.get_by_role("heading", level=1)).to_have_text("Delete 1 message?")

    visit(f"/schedules?destination={quote(queue)}")
    expect(row(page, queue)).to_contain_text("in 2 h")
    page.get_by_role("link", name="Cancel").click()
    press(page, "Cancel the schedule")
    expect_notice(page, "good", "Cancelled schedule")
    expect(row(page, queue)).to_have_count(0)


def test_a_page_about_a_message_that_has_gone_says_only_that(page, visit, peer, queue):
    peer.send(queue)
    visit(queue_path(queue) + "/messages")
    page.get_by_role("link", name="Why waiting?").click()
    expect(page.get_by_text("Headers and body")).to_be_visible()
    peer.ack(*peer.pull(peer.subscribe(queue, prefetch=0)))
    expect(page.get_by_text("It may have been consumed")).to_be_visible()
    expect(page.get_by_text("Headers and body")).to_have_count(0)


def test_the_page_of_a_job_that_a_crash_cut_says_so(page, start_broker, connect):
    broker = start_broker()
    peer = connect(broker)
    for _ in range(20_000):
        peer.write("SEND", destination="/queue/a", n="1")
    peer.send("/queue/a")
    slow = {"selector": " AND ".join(["n + 1 > 0"] * 200), "wait": False}
    job = Visitor(broker.console_url).post_json("/api/v1/queues/a/purge", slow).json
    page.goto(f"{broker.console_url}jobs/{job['id']}?queue=a")
    expect_notice(page, "info", "% done")
    broker.kill()
    broker.start()
    expect_notice(page, "warn", "restarted or the host has moved, which ends every job")
    expect(page.get_by_text("% done")).to_have_count(0)
    page.get_by_role("link", name="Back to the messages").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Messages")


def test_stale_sign_in_and_sign_out_forms_work(page, start_broker):
    broker = start_broker(ADA)
    page.goto(broker.console_url + "queues")
    broker.restart()
    sign_in(page)
    page.wait_for_url(broker.console_url + "queues")

    newer = page.context.new_page()
    newer.goto(broker.console_url)
    press(newer, "Sign out")
    sign_in(newer)
    newer.wait_for_url(broker.console_url)
    press(page, "Sign out")
    expect(page.get_by_label("User name")).to_be_visible()
    newer.reload()
    expect(newer.get_by_label("User name")).to_be_visible()


def test_acting_after_the_session_has_ended_leads_back_with_the_draft(page, start_broker):
    broker = start_broker(ADA)
    here = broker.console_url + "send?destination=a"
    page.goto(here)
    sign_in(page)
    page.get_by_label("Body").fill("long to type")
    broker.restart()
    press(page, "Send")
    expect_notice(page, "warn", "nothing was done")
    sign_in(page)
    page.wait_for_url(here)
    expect_notice(page, "warn", "nothing was done")
    expect(page.get_by_label("Body")).to_have_value("long to type")


def test_a_form_from_before_a_restart_leads_back_and_does_nothing(page, start_broker, connect):
    broker = start_broker()
    connect(broker).send("/queue/a", persistent="true")
    page.goto(broker.console_url + "queues/a")
    page.locator("#live").click()
    broker.restart()
    page.get_by_role("button", name="Pause", exact=True).click()
    expect_notice(page, "warn", "out of date, so nothing was done")
    assert page.url == broker.console_url + "queues/a"
    expect(page.get_by_role("button", name="Pause", exact=True)).to_be_visible()
