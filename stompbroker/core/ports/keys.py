"""A message's key: its place in its queue, and its row in the store.

A key is a rank above a sequence number, so one comparison orders by priority and then by
arrival. A sequence number is an epoch above a counter, and each start commits a new epoch, so
no key is used twice. This layout is part of the store's format.
"""

from typing import Final

COUNTER_BITS = 36
SEQUENCE_BITS: Final = 59
SEQUENCE_MASK: Final = (1 << SEQUENCE_BITS) - 1

DEFAULT_PRIORITY: Final = 4
# Added to a sequence number, by priority: 9 sorts first.
RANKS = tuple((9 - priority) << SEQUENCE_BITS for priority in range(10))
DEFAULT_RANK: Final = RANKS[DEFAULT_PRIORITY]
# Messages that are not yet due have this rank or the next, after all others, where no lane reads.
DELAYED: Final = 10 << SEQUENCE_BITS
# A retry that holds back its message group. It keeps its sequence number, and so its place.
GROUP_RETRY = 11 << SEQUENCE_BITS
# Not part of a key: added to a row's `due` if that is the end of a delay, in steady time.
STEADY = 1 << 50

START = 0  # before every key
END: Final = DELAYED - 1  # after every deliverable key
LAST = (12 << SEQUENCE_BITS) - 1  # after every key


def first_sequence(epoch: int) -> int:
    return epoch << COUNTER_BITS
