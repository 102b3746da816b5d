"""Where a virtual host keeps its store, unless the settings say."""

from pathlib import Path

from stompbroker.config.values import DEFAULT_HOST, SQLITE

# In a PostgreSQL URL, this picks the schema of a host. The server never sees it.
HOST_PARAMETER = "stompbroker_host"


def host_store_url(main_url: str, host: str) -> str:
    if host == DEFAULT_HOST:
        return main_url
    if main_url.startswith(SQLITE):
        main = Path(main_url.removeprefix(SQLITE))
        return SQLITE + str(main.with_name(f"{main.stem}.{host}{main.suffix or '.db'}"))
    has_query = "?" in main_url.rpartition("@")[2]
    return f"{main_url}{'&' if has_query else '?'}{HOST_PARAMETER}={host}"


def split_host(url: str) -> tuple[str, str | None]:
    """A PostgreSQL URL without that parameter, and the host that it named."""
    rest, found, host = url.rpartition(f"{HOST_PARAMETER}=")
    return (rest[:-1], host) if found and rest.endswith(("?", "&")) else (url, None)
