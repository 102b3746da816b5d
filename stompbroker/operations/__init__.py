"""What an operator can see and do. Other threads reach the broker only through `Operations`.

Each floor imports only those before it: the shared modules, `statistics`, `warnings`, `inspect`,
`actions`, `archive` and `transfer`, `state` and `facade`.
"""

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
