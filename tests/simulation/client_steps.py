"""What clients do. Each step tells the oracle what a frame means, and then writes it."""

from functools import partial

from stompbroker.core.delivery.message import SMALL_BODY
from tests.simulation import scenario
from tests.simulation.clients import Answer, Pull, Subscription, Transaction
from tests.simulation.ledger import Queue, Sent

GROUPS = ("x", "y", "z")

# Sending


def send(world, random):
    client = world.some_client(random)
    destinations = _destinations(world, random)
    for _ in range(random.choice([1, 1, 2, 3, 6])):
        if not client.closing:
            _send_one(world, random, client, destinations)
            destinations = destinations if random.random() < 0.6 else _destinations(world, random)


def _destinations(world, random):
    has = world.profile.has
    choices = [*world.profile.queues] * 2
    choices += scenario.TOPICS * (
        has("topics") + has("durables") + has("bindings") + has("rabbitmq")
    )
    choices += scenario.VIRTUAL_TOPICS * 2 * has("virtual topics")
    choices += [queue.address for queue in world.ledger.queues.values() if queue.owner][-3:]
    first = random.choice(choices)
    if not has("composites") or random.random() < 0.6:
        return (first,)
    # A durable subscription to both topics would get two copies that nothing tells apart.
    others = [each for each in choices if each != first and each not in scenario.TOPICS]
    return first, random.choice(others)


def _send_one(world, random, client, destinations):
    has, chance = world.profile.has, random.random
    sizes = [10, 10, 10, 50] + [SMALL_BODY + 1] * has("large bodies")
    color, weight = random.choice(["red", "blue", "green"]), random.randrange(10)
    sent = Sent(next(world.numbers), client, destinations, color, weight, random.choice(sizes))
    sent.persistent = random.choice([True, None] + [False] * 2 * has("transient"))
    headers = {"destination": ",".join(destinations), "n": sent.n, "color": color}
    headers |= {"weight": weight, "persistent": sent.persistent}
    if has("priorities"):
        headers["priority"] = sent.priority = random.choice([4, 4, 9, 0])
    if has("groups") and chance() < 0.7:
        sent.group, sent.closes_group = random.choice(GROUPS), chance() < 0.08
        headers |= {"JMSXGroupID": sent.group, "JMSXGroupSeq": -1 if sent.closes_group else 1}
    if has("schedules") and chance() < 0.3:
        sent.delay = random.choice([0.5, 2])
        headers["AMQ_SCHEDULED_DELAY"] = int(sent.delay * 1000)
        plain = all(each in scenario.QUEUES for each in destinations)
        if plain and not any(map(has, ("max length", "max bytes", "jobs"))) and chance() < 0.4:
            headers["AMQ_SCHEDULED_REPEAT"] = sent.repeats = 2
            headers["AMQ_SCHEDULED_PERIOD"] = headers["AMQ_SCHEDULED_DELAY"]
    elif has("expiry") and chance() < 0.4:
        headers["expires"] = int((world.rig.wall + random.choice([0.3, 1.5, 6])) * 1000)
        sent.expires = headers["expires"] / 1000
    sent.transacted = client.transaction is not None and chance() < 0.85
    if len(destinations) == 1 and destinations[0] in scenario.QUEUES and not sent.repeats:
        headers |= _job_headers(world, random, sent)
    request = world.request(client, receipted=True if sent.dedup_id else None)
    if sent.transacted:
        headers["transaction"] = "t"
        client.transaction.sends.append(sent)
    else:
        _enter(world, sent, request)
        if sent.dedup_id is not None:
            request.on_receipt = lambda got: world.ledger.dedup.receipt(sent, "duplicate" in got)
    world.write(request, "SEND", headers, sent.body)


def _job_headers(world, random, sent):
    has = world.profile.has
    if has("dedup ids") and random.random() < 0.6:
        used = [name for to, name in world.ledger.dedup.ids() if to == sent.destinations]
        again = used and random.random() < 0.55
        sent.dedup_id = random.choice(used[-4:]) if again else f"id{sent.n}"
        return {"stompbroker.dedup-id": sent.dedup_id}
    if has("unique keys") and random.random() < 0.6:
        sent.key = random.choice(["k1", "k2", "k3"])
        sent.mode = random.choice(["replace", "replace", "keep", "cancel"])
        # The copies of one key are all stored or all not, so none is made persistent by another.
        sent.persistent = False if sent.key == "k3" else sent.persistent or None
        headers = {"stompbroker.unique-key": sent.key, "stompbroker.unique-mode": sent.mode}
        return headers | {"persistent": sent.persistent}
    return {}


def _enter(world, sent, request):
    world.ledger.enter(sent, request)
    # Topic subscribers lose messages when memory is short.
    if sent.delay is None and not world.profile.has("tiny memory"):
        for topic in sent.destinations:
            for subscription in world.referee.subscriptions(topic):
                if subscription.on_topics and subscription.active and subscription.selects(sent):
                    subscription.owed.append((sent, topic))


def mistake(world, random):
    client = world.some_client(random)
    if client.settled and random.random() < 0.5:
        # A repeated or late answer is forgiven, and settles nothing else.
        headers = {"id": random.choice(client.settled)}
        world.write(world.request(client), random.choice(["ACK", "NACK"]), headers)
    else:
        _earn_an_error(world, client)


def _earn_an_error(world, client):
    client.mistaken = True
    world.write(world.request(client), "SEND", {"destination": "q", "priority": "high"})


# Subscribing


def subscribe(world, random, client=None, destination=None, **options):
    client = client or world.some_client(random)
    if destination is None:
        if sum(not each.leaving for each in world.referee.subscriptions()) >= 6:
            return None
        destination, options = _choose_destination(world, random), _choose_options(world, random)
    headers = {"destination": destination}
    sources = [
        source
        for part in destination.split(",")
        for source in scenario.WILDCARDS.get(part, (part,))
    ]
    if destination in scenario.DURABLES:
        sources = [f"/durable//{destination}"]
        if any(_may_use_durable(each, client) for each in world.referee.subscriptions(sources[0])):
            return None
        topic, selector = scenario.DURABLES[destination]
        headers = {"destination": topic, "activemq.subscriptionName": destination}
        options |= {"selector": selector, "no_local": False, "exclusive": False}
    elif destination == scenario.NAMED:
        headers = {"destination": f"/topic/{random.choice(scenario.KEYS)}"}
        headers |= {"x-queue-name": "named", "durable": True, "auto-delete": False}
    elif sources[0] in scenario.TOPICS and world.profile.has("rabbitmq"):
        options["ack"] = "auto"  # any other would be given a queue of its own
    elif destination == scenario.TEMPORARY:
        sources = [address := f"/remote-temp-queue/{client.session}-replies"]
        world.ledger.queues.setdefault(address, Queue(address, owner=client, exists=False))
    name = f"s{next(world.numbers)}"
    subscription = Subscription(client, name, destination, tuple(sources), **options)
    client.subscriptions[name] = subscription
    subscription.request = request = world.request(client, receipted=True)
    for queue in filter(None, map(world.ledger.queues.get, sources)):
        queue.wanted = True
        request.effects.append(partial(setattr, queue, "exists", True))
        if subscription.exclusive:
            queue.groups = {group: (owner, False) for group, (owner, _) in queue.groups.items()}
    headers |= {
        "destination": world.profile.spell(headers["destination"]),
        "id": name,
        "ack": subscription.ack,
        "activemq.prefetchSize": subscription.prefetch,
        "consumer-window-size": subscription.window_size,
        "consumer-max-rate": subscription.max_rate,
        "selector": subscription.selector,
        "lease": subscription.lease and subscription.lease * 1000,
        "activemq.noLocal": subscription.no_local or None,
        "activemq.exclusive": subscription.exclusive or None,
    }
    world.write(request, "SUBSCRIBE", headers)
    return subscription


def _may_use_durable(subscription, newcomer):
    """The broker may not have read its UNSUBSCRIBE or DISCONNECT yet, but knows of a loss."""
    client, ending = subscription.client, subscription.ending
    if client.left == "lost" or client.failure or client.closed:
        return client.pending and subscription.request in client.pending
    return not (ending and (ending.confirmed or client is newcomer))


def _choose_destination(world, random):
    has, queues = world.profile.has, world.profile.queues
    choices = [*queues] * (4 // len(queues) + 1)
    choices += ["/queue/a.*"] * 3 * has("wildcards")
    choices += [f"{queues[0]},{queues[-1]}"] * 2 * has("composites")
    choices += [*scenario.TOPICS, "/topic/t.>"] * has("topics")
    choices += [*scenario.DURABLES] * 2 * has("durables")
    choices += [*scenario.CONSUMER_QUEUES, *[scenario.PATTERN] * 3] * has("virtual topics")
    choices += [scenario.TEMPORARY] * 3 * has("temporary queues")
    choices += [scenario.BOUND] * 3 * has("bindings") + [scenario.NAMED] * 3 * has("rabbitmq")
    choices += [scenario.PARKED] * has("jobs")
    choices += [scenario.DEAD_LETTERS] * bool(world.ledger.dead_letters.copies)
    return random.choice(choices)


def _choose_options(world, random):
    has, chance = world.profile.has, random.random
    options = {"prefetch": random.choice([1, 1, 1, 2, 4, 1000] + [0] * 3 * has("pulls"))}
    if has("ack modes"):
        options["ack"] = random.choice(["client-individual", "client", "client", "auto"])
    if has("selectors") and chance() < 0.7:
        options["selector"] = random.choice(list(scenario.SELECTORS))
    if has("byte windows"):
        options["window_size"] = random.choice([None, 0, 25, 65])
    if has("rates") and chance() < 0.3:
        options["max_rate"] = random.choice([1, 4])
    if has("leases") and chance() < 0.7:
        options["lease"] = scenario.LEASE
    options["no_local"] = has("no local") and chance() < 0.5
    options["exclusive"] = has("exclusivity") and chance() < 0.4
    return options


def _subscriptions(world):
    return [
        subscription
        for client in world.open_clients()
        for subscription in client.subscriptions.values()
        if subscription.ending is None
    ]


def unsubscribe(world, random):
    if not (subscriptions := _subscriptions(world)):
        return
    subscription = random.choice(subscriptions)
    subscription.ending = request = world.request(subscription.client)

    def release():
        for delivery in subscription.unanswered:
            world.ledger.released(delivery)
            subscription.client.settled.append(delivery.token)

    request.effects.append(release)
    world.write(request, "UNSUBSCRIBE", {"id": subscription.id})


def pull(world, random):
    if pulling := [each for each in _subscriptions(world) if each.prefetch == 0]:
        subscription = random.choice(pulling)
        count, timeout = random.choice([1, 1, 3]), random.choice([0, 0, 0.5, 3])
        subscription.pulls.append(Pull(world.request(subscription.client), count, timeout))
        headers = {"destination": "/pull", "subscription": subscription.id, "count": count}
        world.write(subscription.pulls[-1].request, "SEND", headers | {"timeout": timeout * 1000})


# Answering


def answer(world, random):
    for _ in range(random.choice([1, 1, 2, 4])):
        if not (holders := _holders(world)):
            return
        subscription = random.choice(holders)
        verbs = ["ack"] * 5 + ["nack", "nack", "nack", "reject"] * world.profile.has("retries")
        held = subscription.unanswered
        place = random.choice([0, random.randrange(len(held))])
        covered = held[0 if subscription.ack == "client" else place : place + 1]
        _answer(world, covered, random.choice(verbs), in_transaction=random.random() < 0.85)


def _holders(world):
    return [each for each in _subscriptions(world) if each.unanswered and _knows_held(each)]


def _knows_held(subscription):
    """Until an ABORT is confirmed, a cumulative answer may or may not cover what it undid."""
    answers = (delivery.answer for delivery in subscription.deliveries if delivery.answer)
    return not any(each.transaction and each.transaction.abort for each in answers)


def _answer(world, covered, verb, in_transaction):
    client, subscription = covered[0].client, covered[0].subscription
    transaction = client.transaction if in_transaction else None
    request = world.request(client)
    answer = Answer(verb, request, world.rig.now, transaction)
    subscription.silent_since = None
    if verb != "ack":
        answer.reason = world.rig.random.choice([None, f"failure {request.written}"])
        answer.delay = world.rig.random.choice([None, None, None, 0, 0.7])
        answer.plain = world.profile.has("rabbitmq") and answer.delay is None
    for delivery in covered:
        delivery.answer = answer
        if transaction is None:
            request.effects.append(partial(_answered, world, delivery, answer))
        else:
            transaction.answers.append(delivery)
    headers = {"id": covered[-1].token, "transaction": transaction and "t"}
    headers["requeue"] = "false" if verb == "reject" else None
    headers["stompbroker.reason"] = answer.reason
    headers["stompbroker.delay"] = None if answer.delay is None else answer.delay * 1000
    world.write(request, "ACK" if verb == "ack" else "NACK", headers)


def _answered(world, delivery, answer):
    world.ledger.answered(delivery, answer)
    # Dead letters can share an id, and an operator's retry brings an id back to its queue.
    shared = delivery.queue is world.ledger.dead_letters or world.profile.has("jobs")
    if not shared:
        delivery.client.settled.append(delivery.token)


def extend(world, random):
    held = [each for holder in _holders(world) for each in holder.unanswered]
    if leased := [each for each in held if each.lease_from is not None]:
        delivery = random.choice(leased)
        request, delivery.lease_by = world.request(delivery.client), None
        request.effects.append(partial(setattr, delivery, "lease_from", world.rig.now))
        world.write(request, "SEND", {"destination": "/pull", "extend": delivery.token})


def transaction(world, random):
    begun = [client for client in world.open_clients() if client.transaction]
    client = random.choice(begun) if begun and random.random() < 0.6 else world.some_client(random)
    _begin_or_end(world, client, commit=random.random() < 0.7)


def relay(world, random):
    """A worker settles a job and sends the next, in one transaction."""
    if not (holders := _holders(world)):
        return
    subscription = random.choice(holders)
    client, delivery = subscription.client, subscription.unanswered[0]
    same = delivery.queue and delivery.queue.address in scenario.QUEUES and random.random() < 0.6
    destinations = (delivery.queue.address,) if same else _destinations(world, random)
    if client.transaction is None:
        _begin_or_end(world, client)
    if not client.closing:
        _answer(world, [delivery], "ack", in_transaction=True)
    if not client.closing:
        _send_one(world, random, client, destinations)
    if not client.closing and random.random() < 0.85:
        _begin_or_end(world, client)


def _begin_or_end(world, client, commit=True):
    request, ending = world.request(client), client.transaction
    client.transaction = Transaction() if ending is None else None
    if ending is None:
        command = "BEGIN"
    elif commit:
        command, ending.commit = "COMMIT", request
        for sent in ending.sends:
            _enter(world, sent, request)
        for delivery in ending.answers:
            request.effects.append(partial(_answered, world, delivery, delivery.answer))
    else:
        command, ending.abort = "ABORT", request
        request.effects.append(partial(_aborted, world, ending))
    world.write(request, command, {"transaction": "t"})


def _aborted(world, transaction):
    for delivery in transaction.answers:
        delivery.answer = None
        if (ending := delivery.subscription.ending) and ending.confirmed:
            world.ledger.released(delivery)


# Leaving


def disconnect(world, random, client=None):
    client = client or world.some_client(random)
    client.left = "orderly"
    world.write(world.request(client), "DISCONNECT", {})


def lose(world, random, client=None):
    client = client or world.some_client(random)
    client.left, client.closed = "lost", True
    world.note(f"{client.name} loses its connection")
    client.socket.session.connection_lost()
    world.rig.observe()


def die(world, random):
    """A worker is killed by a message, and is started again."""
    if holders := [each for each in _subscriptions(world) if each.unanswered]:
        victim = random.choice(holders)
        if world.profile.has("mistakes") and random.random() < 0.5:
            _earn_an_error(world, victim.client)
        else:
            lose(world, random, victim.client)
        if random.random() < 0.5:
            world.audit()
        subscribe(world, random, None, victim.destination, prefetch=random.choice([1, 3, 1000]))


def back_up(world, random):
    backed_up = [client for client in world.open_clients() if client.socket.room is not None]
    if backed_up and random.random() < 0.7:
        client = random.choice(backed_up)
        world.note(f"{client.name} reads again")
        client.socket.room, client.backed_up = None, False
        for subscription in client.subscriptions.values():
            for waiting in subscription.pulls:
                waiting.ends_by = None
        client.socket.session.socket_drained()
        world.rig.observe()
    else:
        world.some_client(random).socket.room = random.choice([1, 2, 4])
