from tests.protocol.conftest import (  # noqa: F401
    broker,
    certificates,
    dial,
    drain,
    peer,
    tls,
    transport,
    version,
)
