"""A broker with every listener on, and a `Peer` over each of them."""

import fcntl
import socket
import ssl
import struct
from datetime import datetime
from ipaddress import ip_address

import trustme
import websocket
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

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

    def client_context(self, *names, common_name=None):
        """With any name, the client shows a certificate from the root."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.root.configure_trust(context)
        if names or common_name:
            context.load_cert_chain(self._issue(names, common_name))
        return context

    def _issue(self, names, common_name):
        """trustme can make neither a URI, nor a certificate with a common name alone."""
        issuer = x509.load_pem_x509_certificate(self.root.cert_pem.bytes())
        signer = serialization.load_pem_private_key(self.root.private_key_pem.bytes(), None)
        subject = [x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, "clients")]
        if common_name:
            subject.append(x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name))
        builder = x509.CertificateBuilder(
            issuer.subject,
            x509.Name(subject),
            (key := ec.generate_private_key(ec.SECP256R1())).public_key(),
            x509.random_serial_number(),
            datetime(2000, 1, 1),
            datetime(3000, 1, 1),
        )
        if names:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(_name, names)), False)
        pem, file = serialization.Encoding.PEM, self.folder / "issued.pem"
        file.write_bytes(
            builder.sign(signer, hashes.SHA256()).public_bytes(pem)
            + key.private_bytes(
                pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
        )
        return file


def _name(text):
    if text[0].isdigit():
        return x509.IPAddress(ip_address(text))
    if "://" in text:
        return x509.UniformResourceIdentifier(text)
    return x509.RFC822Name(text) if "@" in text else x509.DNSName(text)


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
