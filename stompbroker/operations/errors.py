"""How an operation fails. The text is one line for the operator; `status` is its HTTP status."""


class OperationError(Exception):
    status = 500


class Invalid(OperationError):
    status = 400


class NotFound(OperationError):
    status = 404


class Conflict(OperationError):
    """The request is sound, but the broker's state does not allow it."""

    status = 409


class Unavailable(OperationError):
    """The broker stands by, or stopped before it could answer."""

    status = 503
