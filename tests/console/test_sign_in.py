from urllib.parse import quote

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.passwords import hash_password
from tests.console.support import Visitor, basic, queue_path

PASSWORD = "sésame: ouvre-toi"
ROLES = {"ada": "admin", "rita": "read", "nora": "none", "target": "read"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    hashed = hash_password(PASSWORD)
    users = [f"[user:{n}]\npassword_hash = {hashed}\nconsole = {r}\n" for n, r in ROLES.items()]
    with BrokerProcess(tmp_path_factory.mktemp("broker"), "".join(users)) as running:
        yield running


@pytest.fixture
def admin(broker, queue):
    visitor = Visitor(broker.console_url)
    assert visitor.sign_in("ada", PASSWORD).status == 303
    assert visitor.submit("/send", destination=queue, new=queue, body="kept").status == 303
    return visitor


def test_a_page_leads_to_the_sign_in_and_back(visitor):
    wanted = "/queues/a%2Fb%25/messages?selector=n+%3D+1"
    sign_in = visitor.get(wanted).headers["Location"]
    assert sign_in.startswith("/sign-in?")
    reply = visitor.sign_in("rita", PASSWORD, sign_in)
    assert reply.headers["Location"] == wanted
    assert "HttpOnly" in reply.headers["Set-Cookie"]
    assert "SameSite=Lax" in reply.headers["Set-Cookie"]
    assert "rita (read)" in visitor.get("/").text


def test_a_sign_in_never_leads_to_another_host(admin):
    for wanted in ["//a.example", "https://a.example", "/\\a.example", "/\t/a.example", "a", ""]:
        assert admin.get("/sign-in?next=" + quote(wanted)).headers["Location"] == "/"


def test_a_wrong_password_and_an_unknown_name_get_the_same_answer(visitor, broker):
    wrong, unknown = visitor.sign_in("rita", "guess"), visitor.sign_in("hunter2", "guess")
    assert (wrong.status, wrong.text) == (unknown.status, unknown.text)
    assert "wrong user name or password" in wrong.text
    assert visitor.get("/").status == 303
    assert "failed sign-in as rita from 127.0.0.1" in broker.log()
    assert "hunter2" not in broker.log()


def test_a_user_without_a_console_role_gets_nothing(visitor):
    assert "needs console = read or admin" in visitor.sign_in("nora", PASSWORD).text
    assert visitor.get("/").status == 303
    assert visitor.get("/api/v1/queues", basic("nora", PASSWORD)).status == 403


@pytest.mark.parametrize("path", ["/api/v1/queues", "/metrics"])
def test_programs_sign_in_with_http_basic(visitor, path):
    refused = visitor.get(path)
    assert (refused.status, refused.json) == (401, {"error": "sign in with HTTP Basic"})
    assert refused.headers["WWW-Authenticate"].startswith("Basic realm=")
    assert visitor.get(path, {"Authorization": "Basic !"}).status == 401
    assert visitor.get(path, basic("rita", PASSWORD)).status == 200


def test_the_health_check_is_open_and_any_host_name_will_do(visitor):
    assert visitor.get("/healthz", {"Host": "broker.example"}).status == 200


def test_a_reader_is_offered_no_action_and_may_take_none(visitor, admin, queue):
    visitor.sign_in("rita", PASSWORD)
    assert "Pause" not in visitor.get(queue_path(queue)).text
    assert visitor.submit(queue_path(queue) + "/delete").status == 403
    purge = f"/api/v1{queue_path(queue)}/purge"
    assert visitor.post_json(purge, {"all": True}, basic("rita", PASSWORD)).status == 403
    assert admin.ready(queue) == 1


def test_a_cookie_alone_does_not_authorise_an_api_write(admin, queue, broker):
    purge = f"/api/v1{queue_path(queue)}/purge"
    assert admin.post_json(purge, {"all": True}).status == 401
    assert admin.ready(queue) == 1
    assert admin.post_json(purge, {"all": True}, basic("ada", PASSWORD)).json["count"] == 1


def test_an_action_is_logged_with_its_user(admin, queue, broker):
    admin.submit(queue_path(queue) + "/pause")
    lines = [line for line in broker.log().splitlines() if queue[7:] in line and "paus" in line]
    assert len(lines) == 1 and "ada" in lines[0].replace(queue[7:], "")


def test_signing_out_voids_every_copy_of_the_cookie(admin, visitor):
    visitor.cookie = admin.cookie
    assert visitor.get("/").status == 200
    assert admin.submit("/sign-out").status == 303
    assert visitor.get("/").status == 303


def test_signing_in_needs_the_forms_token(visitor):
    assert visitor.post_form("/sign-in", name="ada", password=PASSWORD).status == 400
    assert visitor.get("/").status == 303


def test_guessing_is_slowed_down_on_both_doors_together(visitor):
    for guess in range(5):
        assert visitor.get("/metrics", basic("target", guess)).status == 401
    for reply in visitor.sign_in("target", "x"), visitor.get("/metrics", basic("target", "y")):
        assert reply.status == 429 and int(reply.headers["Retry-After"]) > 0
    assert visitor.get("/metrics", basic("ada", PASSWORD)).status == 200


def test_another_site_can_neither_sign_in_nor_out(admin, visitor):
    foreign = {"Origin": "http://a.example", "Content-Type": "application/x-www-form-urlencoded"}
    assert admin.ask("POST", "/sign-out", "", foreign).status == 400
    assert admin.get("/").status == 200
    assert (
        visitor.ask("POST", "/sign-in", f"name=ada&password={quote(PASSWORD)}", foreign).status
        == 400
    )
    assert visitor.get("/").status == 303
