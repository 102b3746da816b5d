from stompbroker.passwords import hash_password
from tests.console.support import Visitor, basic

_HASH = hash_password("pw")


def user(name, hosts, console="admin"):
    rights = "send = /queue/>, /topic/>\nsubscribe = /queue/>, /topic/>"
    return (
        f"[user:{name}]\npassword_hash = {_HASH}\nconsole = {console}\nhosts = {hosts}\n{rights}\n"
    )


class SignedIn(Visitor):
    """It has both a session and HTTP Basic, so it may ask any route."""

    def __init__(self, broker, name):
        super().__init__(broker.console_url)
        self._basic = {}
        self._token = self.token("/sign-in")
        assert (
            self.post_form("/sign-in", csrf_token=self._token, name=name, password="pw").status
            == 303
        )
        self._token = self.token("/hosts")
        self._basic = basic(name, "pw")

    def ask(self, method, path, body=None, headers=()):
        return super().ask(method, path, body, {**self._basic, **dict(headers)})

    def submit(self, path, **fields):
        return self.post_form(path, csrf_token=self._token, **fields)


def sign_in(page, url, name):
    page.goto(url)
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill("pw")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()
