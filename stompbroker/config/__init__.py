"""The broker's settings: their declarations, and reading them from a file and the environment."""

from stompbroker.config.errors import ConfigError
from stompbroker.config.host_port import HostPort, is_loopback_url
from stompbroker.config.loader import load, loads
from stompbroker.config.sections import (
    AdminSettings,
    BrokerSettings,
    Exchange,
    Limits,
    LogSettings,
    Policy,
    StoreSettings,
    User,
)
from stompbroker.config.settings import PolicyRule, Settings
from stompbroker.config.tls_files import load_for_serving
from stompbroker.config.values import AUTO, DEFAULT_HOST, Dialect, Grant, Kind

__all__ = [
    "AUTO",
    "DEFAULT_HOST",
    "AdminSettings",
    "BrokerSettings",
    "ConfigError",
    "Dialect",
    "Exchange",
    "Grant",
    "HostPort",
    "Kind",
    "Limits",
    "LogSettings",
    "Policy",
    "PolicyRule",
    "Settings",
    "StoreSettings",
    "User",
    "is_loopback_url",
    "load",
    "load_for_serving",
    "loads",
]
