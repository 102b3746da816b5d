"""The flags with which a command trusts a broker and proves itself, over STOMP or HTTP."""

import argparse
import ssl


def add_certificate_arguments(group: "argparse._ArgumentGroup", prefix: str = "") -> None:
    """`prefix`, such as "from-", tells apart the flags of two brokers."""
    add = group.add_argument
    add(f"--{prefix}tls-ca", metavar="FILE", help="trust these authorities only")
    add(f"--{prefix}tls-certificate", metavar="FILE", help="a client certificate")
    add(f"--{prefix}tls-key", metavar="FILE", help="its key, unless that file holds it")


def names_certificates(arguments: argparse.Namespace, prefix: str = "") -> bool:
    return any(_files(arguments, prefix))


def client_context(arguments: argparse.Namespace, prefix: str = "") -> ssl.SSLContext:
    """Raises `ValueError` for a bad flag."""
    authorities, certificate, key = _files(arguments, prefix)
    if key and not certificate:
        raise ValueError(f"--{prefix}tls-key needs --{prefix}tls-certificate")
    try:
        context = ssl.create_default_context(cafile=authorities)
    except OSError as error:
        cause = error.strerror or error
        raise ValueError(f"cannot use --{prefix}tls-ca {authorities}: {cause}") from None
    if certificate:
        try:
            context.load_cert_chain(certificate, key)
        except OSError as error:
            cause = error.strerror or error
            raise ValueError(f"cannot use the client certificate {certificate}: {cause}") from None
    return context


def _files(arguments: argparse.Namespace, prefix: str) -> list[str | None]:
    stem = f"{prefix}tls-".replace("-", "_")
    return [getattr(arguments, stem + name) for name in ("ca", "certificate", "key")]
