"""Which node takes which host."""

from collections import Counter
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from stompbroker.cluster.view import NodeState, View

HOSTS = list("uvwxyz")


def node(name, serves="", **more):
    state = NodeState(name, "", 0, declared=HOSTS, held=list(serves))
    return replace(state, **{"serving": dict.fromkeys(serves, 1), **more})


def view(*nodes, **moves):
    return View({each.name: each for each in nodes}, moves)


def test_hosts_that_nobody_holds_go_where_there_are_fewest():
    plan = view(node("a", "uv"), node("b"), node("c", "w")).plan
    assert Counter(plan.values()) == {"a": 2, "b": 2, "c": 2}
    assert (plan["u"], plan["v"], plan["w"]) == ("a", "a", "c")


def test_no_host_goes_to_a_node_that_leaves_lacks_it_or_has_failed_at_it():
    nodes = node("a", leaving=True), node("b", declared=["u", "v"], failed={"v": "damaged"})
    assert view(*nodes).plan == {"u": "b"}
    assert [view(*nodes).failure(host) for host in "uv"] == [None, "damaged"]


def test_a_move_counts_only_if_its_node_can_take_the_host():
    nodes = node("a", HOSTS), node("b"), node("c", leaving=True)
    plan = view(*nodes, u="b", v="c", w="dead").plan
    assert (plan["u"], plan["v"], plan["w"]) == ("b", "a", "a")


def test_of_two_claims_the_later_epoch_is_the_owner():
    nodes = node("a", serving={"u": 8}), node("b", serving={"u": 7})
    assert view(*nodes).owners["u"].name == "a"


def test_a_field_of_a_later_version_is_ignored():
    assert NodeState.read({"name": "a", "host": "h", "port": 1, "new": 2}) == NodeState("a", "h", 1)


@given(st.lists(st.sampled_from("abc"), min_size=6, max_size=6))
def test_a_newcomer_takes_its_share_and_then_rests(places):
    nodes = [node(n, [h for h, at in zip(HOSTS, places, strict=True) if at == n]) for n in "abc"]
    share = view(*nodes, node("new")).share("new")
    after = view(*nodes, node("new"), **dict.fromkeys(share, "new"))
    load = Counter(after.plan.values())
    assert max(load.values()) <= load["new"] + 1 and load["new"] <= 3
    assert after.share("new") == []
