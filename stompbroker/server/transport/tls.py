"""TLS: the broker's one context, and the layer that STOMP connections use it through.

Twisted's own wrapper cannot half-close. A client that had sent its last byte would lose the
receipts that it is owed, and one that was still writing could lose its ERROR.
"""

from contextlib import suppress

from cryptography import x509
from OpenSSL import SSL
from twisted.internet.interfaces import IOpenSSLContextFactory
from zope.interface import implementer

from stompbroker.config import BrokerSettings
from stompbroker.server.transport.layers import Layer, Send

# This list applies to TLS 1.2 only. Every suite of 1.3 is as good as these.
_CIPHERS = b"ECDHE+AESGCM:ECDHE+CHACHA20"
_RECORD = 16 * 1024
_NAME_KINDS = (x509.DNSName, x509.RFC822Name, x509.UniformResourceIdentifier, x509.IPAddress)
_UNREADABLE = (x509.DuplicateExtension, x509.InvalidVersion, x509.UnsupportedGeneralNameType)


@implementer(IOpenSSLContextFactory)
class ServerContext:
    def __init__(self, context: SSL.Context) -> None:
        self._context = context

    def getContext(self) -> SSL.Context:
        return self._context


def server_context(settings: BrokerSettings, *, optional: bool = False) -> ServerContext:
    """A Twisted context factory, from files that `load_for_serving` has passed.

    If a client's certificate is `optional`, one that it does show must still be good.
    """
    assert settings.tls_certificate and settings.tls_key
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_cipher_list(_CIPHERS)
    context.set_options(SSL.OP_NO_COMPRESSION | SSL.OP_NO_RENEGOTIATION)
    context.set_mode(SSL.MODE_RELEASE_BUFFERS)
    context.use_certificate_chain_file(str(settings.tls_certificate))
    context.use_privatekey_file(str(settings.tls_key))
    # Without a name, OpenSSL fails a client that has a certificate and resumes a session.
    context.set_session_id(b"stompbroker")
    if settings.tls_client_ca:
        context.load_verify_locations(str(settings.tls_client_ca))
        context.load_client_ca(bytes(settings.tls_client_ca))
        context.set_verify(SSL.VERIFY_PEER | (0 if optional else SSL.VERIFY_FAIL_IF_NO_PEER_CERT))
    return ServerContext(context)


def dialling_context() -> ServerContext:
    """It verifies no certificate, since a node's proof of the secret covers the TLS session."""
    context = SSL.Context(SSL.TLS_CLIENT_METHOD)
    context.set_min_proto_version(SSL.TLS1_3_VERSION)
    context.set_mode(SSL.MODE_RELEASE_BUFFERS)
    return ServerContext(context)


def certificate_names(connection: SSL.Connection) -> tuple[str, ...]:
    """The client's common and alternative names. No context accepts an unverified certificate."""
    names = []
    # OpenSSL admits some malformed certificates. Their holders can still give a password.
    with suppress(ValueError, x509.ExtensionNotFound, *_UNREADABLE):
        if certificate := connection.get_peer_certificate(as_cryptography=True):
            common = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
            names += [str(each.value) for each in common]
            others = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
            names += [str(each.value) for each in others.value if isinstance(each, _NAME_KINDS)]
    return tuple(dict.fromkeys(names))


class TlsLayer(Layer):
    def __init__(self, context: ServerContext, below: Send, *, dialling: bool = False) -> None:
        super().__init__(below)
        self._tls = SSL.Connection(context.getContext())
        (self._tls.set_connect_state if dialling else self._tls.set_accept_state)()

    def begin(self) -> None:
        """The side that has dialled speaks first."""
        with suppress(SSL.WantReadError):
            self._tls.do_handshake()
        self._flush()

    def binding(self) -> bytes:
        """A value that only the two ends of this TLS session know."""
        return self._tls.export_keying_material(b"EXPORTER-stompbroker-nodes", 32)

    def receive(self, data: bytes) -> bytes:
        plain = []
        try:
            self._tls.bio_write(data)
            if not self.open:
                self._tls.do_handshake()
                self.open = True
            while True:
                plain.append(self._tls.recv(_RECORD))
        except SSL.WantReadError:
            pass
        except SSL.ZeroReturnError:
            self.ended = True
        except SSL.Error as error:
            self._failed(error)
        self._flush()
        return b"".join(plain)

    def send(self, pieces: list[bytes]) -> None:
        data = memoryview(b"".join(pieces))
        try:
            # One record is written at a time, since OpenSSL's output buffer never shrinks.
            for start in range(0, len(data) if self.open else 0, _RECORD):
                self._tls.sendall(data[start : start + _RECORD])
                self._flush()
        except SSL.Error as error:
            self._failed(error)

    def certificate_names(self) -> tuple[str, ...]:
        return certificate_names(self._tls)

    def close(self) -> None:
        if self.open:
            self.open = False
            with suppress(SSL.Error):
                self._tls.shutdown()
            self._flush()

    def _flush(self) -> None:
        with suppress(SSL.WantReadError):
            while True:
                self._below([records := self._tls.bio_read(2 * _RECORD)])
                if len(records) < 2 * _RECORD:
                    return

    def _failed(self, error: SSL.Error) -> None:
        stack = error.args[0] if error.args else None
        cause = stack[-1][-1] if isinstance(stack, list) and stack else "unknown cause"
        self.fail(f"{'TLS' if self.open else 'the TLS handshake'} failed: {cause}")
        self.open = False
