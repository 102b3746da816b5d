"""The TLS contexts in use. Each connection takes the latest, so a reload renews them."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from stompbroker.config import Settings

if TYPE_CHECKING:
    from stompbroker.server.transport.tls import ServerContext


class Contexts(NamedTuple):
    clients: ServerContext | None = None
    nodes: ServerContext | None = None  # Nodes prove themselves by their secret instead.
    console: ServerContext | None = None  # Health probes have no certificate to show.
    files: tuple[tuple[str, bytes], ...] = ()  # each key in [broker], and a digest of its file

    def renewed_since(self, earlier: Contexts) -> list[str]:
        """The settings whose files hold something else, even if their names are the same."""
        return [f"[broker] {file[0]}" for file in self.files if file not in earlier.files]


def load_contexts(settings: Settings) -> Contexts:
    """pyOpenSSL is imported only if it is used, to keep an idle broker small."""
    broker = settings.broker
    for_clients = broker.tls_listen or broker.websocket_tls_listen
    for_nodes = settings.cluster.listen and broker.tls_certificate and broker.tls_key
    if not (for_clients or for_nodes or settings.admin.tls):
        return Contexts()
    from stompbroker.server.transport.tls import server_context

    paths = {key: vars(broker)[key] for key in ("tls_certificate", "tls_key", "tls_client_ca")}
    files = tuple(
        (key, hashlib.sha256(path.read_bytes()).digest()) for key, path in paths.items() if path
    )
    return Contexts(
        server_context(broker) if for_clients else None,
        server_context(replace(broker, tls_client_ca=None)) if for_nodes else None,
        server_context(broker, optional=True) if settings.admin.tls else None,
        files,
    )


class Certificates:
    def __init__(self, settings: Settings) -> None:
        self.contexts = load_contexts(settings)

    @property
    def for_clients(self) -> ServerContext:
        assert self.contexts.clients is not None
        return self.contexts.clients
