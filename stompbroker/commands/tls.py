"""The flags with which a command trusts a broker and proves itself, over STOMP or HTTP."""

import argparse
import ssl


def add_certificate_arguments(group: "argparse._ArgumentGroup") -> None:
    group.add_argument("--tls-ca", metavar="FILE", help="trust these authorities only")
    group.add_argument("--tls-certificate", metavar="FILE", help="a client certificate")
    group.add_argument("--tls-key", metavar="FILE", help="its key, unless that file holds it")


def names_certificates(arguments: argparse.Namespace) -> bool:
    return bool(arguments.tls_ca or arguments.tls_certificate or arguments.tls_key)


def client_context(arguments: argparse.Namespace) -> ssl.SSLContext:
    """Raises `ValueError` for a bad flag."""
    if arguments.tls_key and not arguments.tls_certificate:
        raise ValueError("--tls-key needs --tls-certificate")
    try:
        context = ssl.create_default_context(cafile=arguments.tls_ca)
    except OSError as error:
        cause = error.strerror or error
        raise ValueError(f"cannot use --tls-ca {arguments.tls_ca}: {cause}") from None
    if arguments.tls_certificate:
        try:
            context.load_cert_chain(arguments.tls_certificate, arguments.tls_key)
        except OSError as error:
            cause = error.strerror or error
            raise ValueError(f"cannot use the client certificate: {cause}") from None
    return context
