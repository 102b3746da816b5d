"""Where a virtual host keeps its store, unless the settings say."""

import re
from pathlib import Path

from stompbroker.config.values import DEFAULT_HOST, SQLITE

# In a PostgreSQL URL, this picks the schema of a host. The server never sees it.
HOST_PARAMETER = "stompbroker_host"


def host_store_url(main_url: str, host: str) -> str:
    if host == DEFAULT_HOST:
        return main_url
    if main_url.startswith(SQLITE):
        return SQLITE + str(host_file(Path(main_url.removeprefix(SQLITE)), host))
    has_query = "?" in main_url.rpartition("@")[2]
    return f"{main_url}{'&' if has_query else '?'}{HOST_PARAMETER}={host}"


def host_file(main: Path, host: str) -> Path:
    if host == DEFAULT_HOST:
        return main
    return main.parent / f"{main.stem}.{host}{main.suffix or '.db'}"


def hosts_with_files(main: Path) -> list[str]:
    """The hosts that seem to have a file beside a SQLite store."""
    form = re.compile(rf"{re.escape(main.stem)}\.([a-z0-9_]+){re.escape(main.suffix or '.db')}")
    found = (form.fullmatch(path.name) for path in main.parent.glob("*"))
    return sorted(match[1] for match in found if match)


def split_host(url: str) -> tuple[str, str | None]:
    """A PostgreSQL URL without that parameter, and the host that it named."""
    rest, found, host = url.rpartition(f"{HOST_PARAMETER}=")
    return (rest[:-1], host) if found and rest.endswith(("?", "&")) else (url, None)
