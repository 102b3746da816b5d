"""Whether the TLS files that the settings name can be used."""

import ssl
from pathlib import Path

from stompbroker.config.errors import ConfigError
from stompbroker.config.loader import load
from stompbroker.config.sections import BrokerSettings
from stompbroker.config.settings import Settings


def load_for_serving(path: Path | None) -> Settings:
    """Like `load`, but also checks the TLS files, which a command such as backup never reads."""
    settings = load(path)
    _check_files(settings.broker)
    return settings


def _check_files(broker: BrokerSettings) -> None:
    """Raise ConfigError for a file that is unreadable, not PEM, or not the certificate's key."""
    for key, file in vars(broker).items():
        if isinstance(file, Path) and key.startswith("tls_"):
            try:
                file.open("rb").close()
            except OSError as error:
                raise ConfigError(f"{key}: cannot read {file}: {error.strerror}") from None
    if broker.tls_client_ca:
        _check_certificates("tls_client_ca", broker.tls_client_ca)
    if broker.tls_certificate:
        _check_certificates("tls_certificate", broker.tls_certificate)
        if broker.tls_key:
            _check_key(broker.tls_certificate, broker.tls_key)


def _check_certificates(key: str, file: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_verify_locations(file)
    except OSError:
        raise ConfigError(f"{key}: {file} holds no PEM certificate") from None


def _check_key(certificate: Path, key: Path) -> None:
    def refuse_to_prompt() -> str:
        raise ConfigError(f"tls_key: {key} is encrypted; decrypt it with `openssl pkey`")

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, refuse_to_prompt)
    except ssl.SSLError as error:
        reason = f" ({error.reason})" if error.reason else ""
        raise ConfigError(
            f"tls_key: {key} holds no usable PEM key for {certificate}{reason}"
        ) from None
