"""With tls_client_ca, the console needs a client certificate for all but its health checks."""

import ssl

import pytest
import trustme

from stompbroker._process import BrokerProcess
from tests.console.support import Visitor
from tests.support.transports import Certificates

CLIENTS = trustme.CA()


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("broker")
    certificates = Certificates(folder)
    CLIENTS.cert_pem.write_to_path(folder / "clients.pem")
    settings = f"{certificates.settings()}tls_client_ca = clients.pem\n[admin]\ntls = yes"

    def visit(path, authority=None):
        context = certificates.client_context()
        if authority:
            authority.issue_cert("client.example").configure_cert(context)
        return Visitor(broker.console_url, context).get(path)

    with BrokerProcess(folder, settings) as broker:
        yield visit
    assert "Traceback" not in broker.log()


@pytest.mark.parametrize("path", ["/healthz", "/livez", "/healthz?from=probe"])
def test_a_probe_needs_no_certificate(visit, path):
    assert visit(path).status == 200


@pytest.mark.parametrize(
    "path", ["/", "/sign-in", "/metrics", "/api/v1/queues", "/static/icon.svg"]
)
def test_all_else_does(visit, path):
    reply = visit(path)
    assert reply.status == 403 and "client certificate" in reply.json["error"]
    assert visit(path, CLIENTS).status in (200, 303)


def test_a_certificate_from_another_authority_fails_the_handshake(visit):
    with pytest.raises((ssl.SSLError, ConnectionError)):
        visit("/healthz", trustme.CA())
