"""Reaching a PostgreSQL server, and telling a failure that may pass from one that will not."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo

from stompbroker.store.errors import StoreError, StoreUnreachable

OLDEST_VERSION = 140000
# The application_name of a broker that serves, and of any other connection.
BROKER = "stompbroker"
TOOL = "stompbroker tool"

Connection = psycopg.Connection[Any]

# The URL can set each of these.
_DEFAULTS = {
    "connect_timeout": 5,
    "target_session_attrs": "read-write",
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}
# libpq gives no error code when it cannot connect, so mistakes in the set-up are known by their
# words. Any other failure may pass, and is worth trying again.
_PERMANENT = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|permission denied for"
    r'|" does not exist|invalid .*(option|value)|unsupported startup parameter'
)
_ADDRESS = ("host", "hostaddr", "port")


class Server:
    """The database that a URL names, which may be on any of several hosts."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            given = None  # The error would quote the URL, with its password.
        host, port, name, user = (
            str((given or {}).get(part, "")) for part in ("host", "port", "dbname", "user")
        )
        # A raw @ or / in a password puts some of it into these parts, which messages show.
        if given is None or "@" in host + name or not re.fullmatch(r"[\d,]*", port):
            raise StoreError(
                "the store's URL is not valid: expected postgresql://USER:PASSWORD@HOST/DATABASE,"
                " with any @, / or % in the password percent-encoded"
            )
        self.label = f"postgresql://{user}{user and '@'}{host}{port and ':'}{port}/{name}"
        self._parameters: dict[str, Any] = _DEFAULTS | given
        self._reached: dict[str, Any] = {}

    def connect(self, application: str) -> Connection:
        """Tries each host. The failure is permanent only if it is so on all of them."""
        failures = []
        for address in _split_hosts(self._parameters):
            try:
                connection = self._connect(address, application)
            except psycopg.Error as error:
                failures.append(str(error))
                continue
            if connection.info.server_version < OLDEST_VERSION:
                connection.close()
                raise StoreError(f"the store {self.label} needs PostgreSQL 14 or later")
            self._reached = {part: getattr(connection.info, part) for part in _ADDRESS}
            return connection
        kind = StoreError if all(map(_PERMANENT.search, failures)) else StoreUnreachable
        reasons = "; ".join(failure.partition("\n")[0] for failure in failures)
        raise kind(f"cannot reach the store {self.label}: {reasons}")

    def connect_again(self) -> Connection:
        """A second connection to the host that `connect` reached, with no wait for the others."""
        return self._connect(self._reached, TOOL)

    def _connect(self, address: dict[str, Any], application: str) -> Connection:
        ours = {"application_name": application, "client_encoding": "UTF8"}
        options: dict[str, Any] = self._parameters | address | ours
        return psycopg.connect(autocommit=True, prepare_threshold=1, **options)


def _split_hosts(parameters: dict[str, Any]) -> list[dict[str, str]]:
    """The parameters that select each host of a list, which PGHOST may also give."""
    defaults = {one.keyword.decode(): (one.val or b"").decode() for one in Conninfo.get_defaults()}
    lists = {part: str(parameters.get(part, defaults[part])).split(",") for part in _ADDRESS}
    count = max(len(lists["host"]), len(lists["hostaddr"]))
    varying = {part: values for part, values in lists.items() if len(values) > 1}
    if any(len(values) != count for values in varying.values()):
        raise StoreError("the store's URL is not valid: its lists of hosts and ports do not match")
    return [{part: values[place] for part, values in varying.items()} for place in range(count)]
