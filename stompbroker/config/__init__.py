"""The broker's settings: their declarations, and reading them from a file and the environment."""

from stompbroker.config.address import Address
from stompbroker.config.errors import ConfigError
from stompbroker.config.loader import load, loads
from stompbroker.config.sections import (
    AdminSettings,
    BrokerSettings,
    Limits,
    LogSettings,
    Policy,
    StoreSettings,
    User,
)
from stompbroker.config.settings import PolicyRule, Settings
from stompbroker.config.tls_files import load_for_serving
from stompbroker.config.values import AUTO, Grant, Kind

__all__ = [
    "AUTO",
    "Address",
    "AdminSettings",
    "BrokerSettings",
    "ConfigError",
    "Grant",
    "Kind",
    "Limits",
    "LogSettings",
    "Policy",
    "PolicyRule",
    "Settings",
    "StoreSettings",
    "User",
    "load",
    "load_for_serving",
    "loads",
]
