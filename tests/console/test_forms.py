from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.console.support import Visitor, queue_path


def count(visitor, queue, action, scope, **fields):
    """The address of the page that asks for confirmation."""
    reply = visitor.submit(f"{queue_path(queue)}/{action}/count?scope={scope}", **fields)
    assert reply.status == 303, reply.text
    return reply.headers["Location"]


def bodies(peer, queue):
    return [message.text for message in peer.pull(peer.subscribe(queue, prefetch=0), 100)]


def test_a_form_without_this_sessions_token_does_nothing(visitor, broker, peer, queue):
    peer.send(queue)
    visitor.token()
    for token in "", "forged", Visitor(broker.console_url).token():
        reply = visitor.post_form(queue_path(queue) + "/delete", csrf_token=token)
        assert reply.status == 400 and "nothing was done" in reply.text
    assert visitor.ready(queue) == 1


def test_a_message_is_sent_as_it_was_typed(visitor, peer, queue):
    headers = "color: red\r\n\r\nurl:http://a/b"
    reply = visitor.submit(
        "/send", destination=queue, new=queue, headers=headers, body="één\r\ntwee"
    )
    peer.subscribe(queue)
    message = peer.receive()
    assert message.text == "één\ntwee"
    assert (message.headers["color"], message.headers["url"]) == ("red", "http://a/b")
    assert f"Sent {message.headers['message-id']}" in visitor.follow(reply).text


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"headers": "a:1\r\nred"}, "line 2 of the headers"),
        ({"headers": "expires:soon"}, "expires"),
        ({"destination": ""}, "destination"),
    ],
)
def test_a_refused_message_stays_in_its_form(visitor, queue, fields, cause):
    reply = visitor.submit(
        "/send", **{"destination": queue, "new": queue, "body": "long to type", **fields}
    )
    assert reply.status == 400 and "long to type" in reply.text
    assert cause in reply.html.partition('class="notice bad"')[2].partition("</p>")[0]


def test_a_purge_shows_its_count_first_and_spares_later_arrivals(visitor, peer, queue):
    for body in "abc":
        peer.send(queue, body)
    confirmation = count(visitor, queue, "purge", "all")
    assert "Delete 3 messages?" in visitor.get(confirmation).text
    peer.send(queue, "later")
    assert visitor.ready(queue) == 4
    assert "Deleted 3 messages." in visitor.follow(visitor.submit(confirmation)).text
    assert bodies(peer, queue) == ["later"]
    assert "Purge" in visitor.get("/jobs").text


def test_a_move_takes_the_matches_and_asks_again_after_a_bad_target(visitor, peer, queue):
    for number in range(4):
        peer.send(queue, str(number), n=number)
    confirmation = count(visitor, queue, "move", "matching&selector=n%3E1")
    refused = visitor.submit(confirmation, to="wild.>")
    assert refused.status == 400 and "wild.>" in refused.links("value")
    moved = visitor.follow(visitor.submit(confirmation, to=f"{queue[7:]}.b", new=f"{queue}.b"))
    assert "Moved 2 messages" in moved.text
    assert (bodies(peer, queue), bodies(peer, f"{queue}.b")) == (["0", "1"], ["2", "3"])


def test_a_count_of_a_few_cannot_confirm_a_purge_of_all(visitor, peer, queue):
    for number in range(2):
        peer.send(queue, n=number)
    widened = (
        count(visitor, queue, "purge", "matching&selector=n=1").partition("&")[0] + "&scope=all"
    )
    assert "Delete 1 message?" in visitor.get(widened).text
    visitor.submit(widened)
    assert bodies(peer, queue) == [""]


def test_a_count_confirms_nothing_in_another_queue(visitor, peer, queue):
    for each in queue, f"{queue}.b":
        peer.send(each)
    elsewhere = count(visitor, queue, "purge", "all").replace("/purge", ".b/purge")
    assert visitor.get(elsewhere).status == 404
    assert "nothing was done" in visitor.follow(visitor.submit(elsewhere)).text
    assert visitor.ready(queue) == visitor.ready(f"{queue}.b") == 1


def test_a_form_that_comes_many_times_at_once_acts_once(visitor, peer, queue):
    peer.send(queue, "first")
    form = {"csrf_token": visitor.token(), "once": "x", "destination": queue}
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: visitor.post_form("/send", body="a", **form), range(4)))
    assert {reply.status for reply in replies} == {303}
    visitor.post_form("/send", body="edited", **form)
    assert bodies(peer, queue) == ["first", "a", "edited"]


def test_a_repeated_delete_spares_the_queue_that_was_made_since(visitor, peer, queue):
    for _ in range(2):
        peer.send(queue)
        reply = visitor.submit(queue_path(queue) + "/delete", once="x")
    assert "acted once" in visitor.follow(reply).text
    assert visitor.ready(queue) == 1


def test_a_repeated_confirmation_makes_one_job(visitor, peer, queue):
    peer.send(queue)
    confirmation = count(visitor, queue, "purge", "all")
    for _ in range(2):
        assert "Deleted 1 message." in visitor.follow(visitor.submit(confirmation)).text
    jobs = visitor.get("/api/v1/jobs").json["items"]
    assert [job["count"] for job in jobs if job["queue"] == queue[7:]] == [1]


@pytest.mark.parametrize("scope", ["", "ticked", "matching", "matching&selector=+"])
def test_an_empty_choice_never_means_everything(visitor, peer, queue, scope):
    peer.send(queue)
    reply = visitor.submit(f"{queue_path(queue)}/purge/count?scope={scope}")
    assert reply.status == 400 and "No messages were chosen" in reply.text


def test_a_paused_queue_delivers_nothing_until_it_is_resumed(visitor, peer, queue):
    peer.send(queue, "held back")
    assert "is paused" in visitor.follow(visitor.submit(queue_path(queue) + "/pause")).text
    subscription = peer.subscribe(queue, prefetch=0)
    assert peer.pull(subscription) == []
    visitor.submit(queue_path(queue) + "/resume")
    assert [message.text for message in peer.pull(subscription)] == ["held back"]


def test_deleting_a_queue_shows_its_count_first(visitor, peer, queue):
    peer.send(queue)
    path = queue_path(queue) + "/delete"
    assert "Delete this queue and its 1 message?" in visitor.get(path).text
    assert "and its 1 message." in visitor.follow(visitor.submit(path)).text
    assert visitor.get(queue_path(queue)).status == 404


def test_a_disconnected_clients_messages_go_back(visitor, broker, connect, queue):
    peer = connect(broker, {"client-id": queue[7:]})
    peer.send(queue)
    peer.subscribe(queue)
    peer.receive()
    links = visitor.get(f"/connections?search={queue[7:]}").links()
    path = next(link for link in links if link.startswith("/connections/")) + "/disconnect"
    assert "Holds 1 message" in visitor.get(path).text
    assert visitor.submit(path).status == 303
    assert "disconnected" in peer.error()
    assert visitor.ready(queue) == 1


@pytest.mark.parametrize(
    "path",
    ["/queues/no/delete", "/queues/no/pause", "/queues/no/limit", "/connections/no/disconnect"],
)
def test_a_form_whose_subject_has_gone_leads_to_its_list(visitor, path):
    reply = visitor.submit(path, max_prefetch="1")
    assert reply.headers["Location"] == "/" + path.split("/")[1]
    assert 'notice warn" role="status">Nothing was done: ' in visitor.follow(reply).html


def test_a_pause_or_resume_that_changes_nothing_says_so(visitor, peer, queue):
    peer.send(queue)
    for change, said in ("resume", "was not"), ("pause", "Paused"), ("pause", "was already"):
        page = visitor.follow(visitor.submit(f"{queue_path(queue)}/{change}"))
        assert said in page.text
        assert ("notice good" in page.html) == (said == "Paused")


def test_deleting_a_queue_that_has_grown_says_by_how_much(visitor, peer, queue):
    path = queue_path(queue) + "/delete"
    peer.send(queue)
    assert 'name="named" value="1"' in visitor.get(path).html
    peer.send(queue)
    page = visitor.follow(visitor.submit(path, named=1))
    assert "1 more than you were shown" in page.text and "notice good" not in page.html


def test_a_bad_target_is_explained_in_the_forms_words_below_its_field(visitor, peer, queue):
    peer.send(queue)
    page = visitor.submit(count(visitor, queue, "move", "all"), to=queue)
    assert "Nothing was done: the target is the queue that the messages are in." in page.text
    assert page.html.index('id="to"') < page.html.index('id="problem"')
