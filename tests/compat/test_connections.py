import pytest

from tests.support import wait_until


@pytest.mark.parametrize(
    ("offered", "agreed"), [(None, "1.0"), ("1.0,1.1", "1.1"), ("1.2,1.1,1.0", "1.2")]
)
@pytest.mark.parametrize("verb", ["CONNECT", "STOMP"])
def test_highest_common_version_is_agreed_without_a_host(dial, verb, offered, agreed):
    peer = dial()
    peer.write(verb, {"accept-version": offered} if offered else {})
    headers = peer.expect("CONNECTED").headers
    assert (headers["version"], headers["heart-beat"]) == (agreed, "0,0")
    assert headers["session"]
    assert "activemq" in headers["server"].lower()


def test_no_common_version_is_an_error(dial):
    assert dial().outcome("CONNECT", {"accept-version": "2.0"}) == "error and close"


def test_heart_beats_are_granted_as_offered(join):
    assert join({"heart-beat": "20000,30000"}).connected.headers["heart-beat"] == "30000,20000"


def test_shortest_heart_beat(join, differs):
    granted = join({"heart-beat": "0,50"}).connected.headers["heart-beat"]
    assert granted == differs(ours="100,0", activemq="50,0")


def test_silent_client_is_dropped(join, differs):
    frames = iter(join({"heart-beat": "200,0"}).read, None)
    assert [frame.command for frame in frames] == differs(ours=["ERROR"], activemq=[])


def test_request_id_comes_back(join):
    assert join({"request-id": "7"}).connected.headers["response-id"] == "7"


def test_session_id(join, name, differs):
    session = join({"client-id": name}).connected.headers["session"]
    assert (session == name) is differs(ours=False, activemq=True)


def test_disconnect_is_confirmed_and_closes(client):
    client.request("DISCONNECT")
    assert client.read() is None


def test_client_id_is_refused_while_its_holder_lives(dial, join, name, queue):
    holder = join({"client-id": name})
    assert dial().outcome("CONNECT", {"client-id": name}) == "error and close"
    holder.fill(queue, ["still served"])
    holder.close()

    def admitted():
        peer = dial()
        peer.write("CONNECT", {"client-id": name})
        return peer.read().command == "CONNECTED"

    assert wait_until(admitted)
