"""Bytes to frames and back, for STOMP 1.0, 1.1 and 1.2. No I/O."""

from stompbroker.wire.encoding import encode_frame
from stompbroker.wire.frame import Frame, FrameError, FrameLimits
from stompbroker.wire.headers import decode_headers, encode_headers, escape
from stompbroker.wire.reader import FrameReader

__all__ = [
    "Frame",
    "FrameError",
    "FrameLimits",
    "FrameReader",
    "decode_headers",
    "encode_frame",
    "encode_headers",
    "escape",
]
