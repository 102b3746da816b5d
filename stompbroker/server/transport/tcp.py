"""What the kernel knows about a TCP connection.

Keep-alive probes only an idle connection. With data outstanding, Linux retransmits for a quarter
of an hour or more. TCP_USER_TIMEOUT would shorten that, but it also closes a live client that
leaves its socket unread during a long job. So the broker asks whether the peer still answers.
"""

import fcntl
import socket
import struct
import sys
import termios
from contextlib import suppress

# This many seconds pass between checks on a connection that keep-alive does not cover.
CHECK_INTERVAL = 15.0
# This exceeds the 120 s that Linux may leave between two probes of a full receive window.
LONGEST_SILENCE = 135.0

# These are the retransmits, probes, last_data_recv and last_ack_recv of Linux's struct tcp_info.
_TCP_INFO = struct.Struct("=2xBB48xII")


def unacknowledged_bytes(sock: socket.socket) -> int:
    """How much the kernel holds that has not reached the peer's machine."""
    count = bytes(4)
    with suppress(OSError, ValueError):
        count = fcntl.ioctl(sock.fileno(), termios.TIOCOUTQ, count)
    return int.from_bytes(count, sys.byteorder)


def peer_has_vanished(sock: socket.socket) -> bool:
    """Whether the peer's machine has long been silent, although it was asked more than once."""
    if sys.platform != "linux":
        return False
    info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    retransmits, probes, ms_since_data, ms_since_ack = _TCP_INFO.unpack(info)
    silence = min(ms_since_data, ms_since_ack) / 1000
    return bool(max(retransmits, probes) > 1 and silence > LONGEST_SILENCE)
