"""What one connection may send to and read."""

from stompbroker.config import User
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import Address, split_consumer_queue


class Rights:
    """A user's grants; an anonymous connection, where those are admitted, has all rights.

    Temporary destinations need no grant: anyone may answer to one, and only its owner may read.
    """

    def __init__(self, connection_id: str, user: User | None) -> None:
        self._connection_id = connection_id
        self.user = user

    def check_send(self, name: Address) -> None:
        if not self._may_send(name):
            raise self._refusal("send to", name)

    def check_subscribe(self, name: Address) -> None:
        if name.temporary and not name.belongs_to(self._connection_id):
            raise Refused(f"only its owner may subscribe to {quoted(str(name))}")
        if not self._may_subscribe(name):
            raise self._refusal("subscribe to", name)

    def check_reply_to(self, name: Address) -> None:
        """Otherwise a service could be made to write, for this user, where the user may not."""
        if not self._may_send(name):
            raise Refused(f"{self._refusal('send to', name)}, so reply-to may not name it")

    def may_read(self, name: Address) -> bool:
        """For each destination that a wildcard matches."""
        return self._may_subscribe(name)

    def _may_send(self, name: Address) -> bool:
        return self.user is None or name.temporary or self.user.may_send(name.kind, name.name)

    def _may_subscribe(self, name: Address) -> bool:
        if self.user is None or name.temporary:
            return True
        # A consumer queue holds a virtual topic's messages, so it takes the right to both.
        virtual = split_consumer_queue(name.name) if name.kind == "queue" else None
        if virtual and not name.wildcard and not self.user.may_subscribe("topic", virtual[1]):
            return False
        return self.user.may_subscribe(name.kind, name.name)

    def _refusal(self, action: str, name: Address) -> Refused:
        user = quoted(self.user.name if self.user else "")
        return Refused(f"user {user} may not {action} {quoted(str(name))}")
