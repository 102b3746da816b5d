"""What can go wrong, told apart by what the caller should do next."""


class StompError(Exception):
    """The base of the client's errors."""


class BrokerError(StompError):
    """The broker refused the request, for the reason in the message."""


class NoPull(BrokerError):
    """The broker is not stompbroker, and would take a pull for a message to a queue."""


class ConnectionLost(StompError):
    """The request was not confirmed and may or may not have taken effect. It can be repeated."""


class NotConnected(StompError):
    """No broker could be reached, or the connection or consumer is closed. This is final."""


def refusal(headers: dict[str, str], body: bytes) -> str:
    """What an ERROR says. RabbitMQ gives the cause in the body, and ActiveMQ a stack trace."""
    message = headers.get("message", "no reason given")
    detail = body.decode(errors="replace").strip()
    if not detail or detail == message or "\n\tat " in detail:
        return message
    return f"{message}: {' '.join(detail.split())[:500]}"
