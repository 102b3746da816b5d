RETAINING = """
[queue:>]
retain = 1h
[queue:plain]
retain =
[queue:small]
max_length = 1
"""


def pass_through(peer, queue, *bodies, **headers):
    """Send and acknowledge them, and return their ids."""
    for body in bodies:
        peer.write("SEND", headers, body, destination=queue)
    subscription, ids = peer.subscribe(queue, ack="client", prefetch=len(bodies)), []
    for _ in bodies:
        ids.append((last := peer.receive()).headers["message-id"])
    peer.ack(last)
    peer.request("UNSUBSCRIBE", id=subscription)
    return ids
