"""A blocking STOMP 1.2 client for stompbroker and ActiveMQ. Only the names below are public."""

from stompbroker.client.connection import Connection
from stompbroker.client.consumer import Consumer
from stompbroker.client.errors import BrokerError, ConnectionLost, NotConnected, StompError
from stompbroker.client.message import Message
from stompbroker.client.receipts import Receipt
from stompbroker.client.transaction import Transaction

__all__ = [
    "BrokerError",
    "Connection",
    "ConnectionLost",
    "Consumer",
    "Message",
    "NotConnected",
    "Receipt",
    "StompError",
    "Transaction",
]
