"""A broker with every listener on, and a `Peer` over each of them."""

import fcntl
import socket
import ssl
import struct

import trustme
import websocket

from tests.support import PATIENCE
from tests.support.peer import Peer

TRANSPORTS = ("stomp", "tls", "websocket", "websocket-tls")
SIOCOUTQNSD = 0x894B


class Certificates:
    """A root, and the broker's certificate from an intermediate, so the chain must be sent."""

    def __init__(self, folder):
        self.folder = folder
        self.root = trustme.CA()
        issued = self.root.create_child_ca().issue_cert("127.0.0.1", "::1", "localhost")
        self.root_file = folder / "root.pem"
        self.root.cert_pem.write_to_path(self.root_file)
        issued.private_key_pem.write_to_path(folder / "key.pem")
        for each in issued.cert_chain_pems:
            each.write_to_path(folder / "chain.pem", append=True)

    def settings(self, host="127.0.0.1"):
        """Ini text that ends inside [broker]."""
        return (
            "[broker]\n"
            f"tls_listen = {host}:0\n"
            f"websocket_listen = {host}:0\n"
            f"websocket_tls_listen = {host}:0\n"
            f"tls_certificate = {self.folder / 'chain.pem'}\n"
            f"tls_key = {self.folder / 'key.pem'}\n"
        )

    def client_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.root.configure_trust(context)
        return context


def address_of(broker, transport):
    host, _, port = broker.banner[transport].rpartition(":")
    return host.strip("[]"), int(port)


def open_socket(broker, transport, tls=None):
    """Connected, and past the TLS handshake if `tls` is given and the transport has one."""
    host, port = address_of(broker, transport)
    link = socket.create_connection((host, port), PATIENCE)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return tls.wrap_socket(link, server_hostname=host) if tls and "tls" in transport else link


def dial(broker, transport, tls=None, **options):
    """A peer that has not yet sent CONNECT. `options` are websocket-client's."""
    link = open_socket(broker, transport, tls)
    if "websocket" in transport:
        link = WebSocketLink(link, f"ws://{broker.banner[transport]}/", **options)
    return Peer(link)


class WebSocketLink:
    """As much of a socket as a `Peer` needs. `recv` gives one message at a time."""

    def __init__(self, sock, url, **options):
        self.sock = sock
        # Its own check of UTF-8 is in Python, and slow.
        self.websocket = websocket.WebSocket(skip_utf8_validation=True)
        self.websocket.connect(url, socket=sock, timeout=PATIENCE, **options)
        self.close_code = None

    def sendall(self, data):
        self.websocket.send_binary(data)

    def recv(self, size):
        while self.close_code is None:
            try:
                frame = self.websocket.recv_frame()
            except websocket.WebSocketConnectionClosedException:
                break
            if frame.opcode == websocket.ABNF.OPCODE_CLOSE:
                self.close_code = int.from_bytes(frame.data[:2])
            elif frame.opcode != websocket.ABNF.OPCODE_PONG:
                return frame.data
        return b""

    def settimeout(self, seconds):
        self.sock.settimeout(seconds)

    def close(self):
        self.sock.close()


def socket_of(peer):
    return getattr(peer.link, "sock", peer.link)


def half_close(peer):
    # Not SSLSocket's own method, which would stop decrypting.
    socket.socket.shutdown(socket_of(peer), socket.SHUT_WR)


def reset(peer):
    """Returns how many bytes at most were dropped, because the kernel had not yet sent them."""
    link = socket_of(peer)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    (unsent,) = struct.unpack("i", fcntl.ioctl(link, SIOCOUTQNSD, bytes(4)))
    peer.close()
    return unsent


def read_bytes(peer, until=None):
    """Bytes as they come: until they end in `until`, or else to the close."""
    data = b""
    while not (until and data.endswith(until)) and (more := peer.link.recv(65536)):
        data += more
    return data
