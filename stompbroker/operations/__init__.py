"""What an operator can see and do. Other threads reach the broker only through `Operations`."""

from stompbroker.operations.errors import Conflict, Invalid, NotFound, OperationError, Unavailable
from stompbroker.operations.facade import Operations
from stompbroker.operations.snapshots import Selection

__all__ = [
    "Conflict",
    "Invalid",
    "NotFound",
    "OperationError",
    "Operations",
    "Selection",
    "Unavailable",
]
