"""A network address, such as the one that a listener binds."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

_FORM = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[\w.-]+)) *: *(?P<port>\d{1,9})", re.ASCII)


@dataclass(frozen=True, slots=True)
class HostPort:
    """An IPv6 `host` has no brackets. Port 0 is any free port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    @classmethod
    def parse(cls, text: str) -> "HostPort":
        found = _FORM.fullmatch(text)
        if not found:
            raise ValueError("expected HOST:PORT, such as 127.0.0.1:61613 or [::1]:61613")
        host, port = found["ipv6"] or found["host"].lower(), int(found["port"])
        if port > 65535:
            raise ValueError("the port must be from 0 to 65535")
        try:
            if found["ipv6"]:
                ipaddress.IPv6Address(host)
            elif re.fullmatch(r"[\d.]+", host):
                ipaddress.IPv4Address(host)
        except ValueError:
            raise ValueError("the host is not a valid IP address") from None
        return cls(host, port)


def is_loopback_url(url: str) -> bool:
    try:
        return HostPort(urlsplit(url).hostname or "", 0).is_loopback
    except ValueError:
        return False
