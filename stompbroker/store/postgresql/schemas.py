"""Which schema holds a store. A virtual host's is named after the default host's."""

from stompbroker.store.backend import Backend
from stompbroker.store.errors import StoreError
from stompbroker.store.schema import VERSION_TABLE

# PostgreSQL cuts a longer name short, so two hosts could get the same schema.
_LONGEST_NAME = 63
_INFIX = "_host_"

# The first store on the search path, or else the schema in which a new one would be made. The
# path is then narrowed to it, so that no schema made later can change what a table's name means.
_CHOOSE = f"""
    SELECT oid::bigint, set_config('search_path', quote_ident(nspname) || ', pg_temp', false)
    FROM pg_namespace WHERE oid = coalesce(
        (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('{VERSION_TABLE}')),
        (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
    )
"""
_CHOOSE_BY_NAME = """
    SELECT oid::bigint, set_config('search_path', quote_ident(nspname) || ', pg_temp', false)
    FROM pg_namespace WHERE nspname = %s
"""
_HOSTS = f"""
    SELECT substr(nspname, length(prefix) + 1)
    FROM pg_namespace JOIN pg_class ON relnamespace = pg_namespace.oid,
        concat(current_schema(), '{_INFIX}') AS prefix
    WHERE relname = '{VERSION_TABLE}' AND starts_with(nspname, prefix)
"""
_MAY_CREATE = "SELECT has_database_privilege(current_database(), 'CREATE')"
# Another node may be making it at the same moment. A block takes no parameters, so the name comes
# by a setting.
_CREATE = """
    DO $$ BEGIN
        EXECUTE 'CREATE SCHEMA ' || quote_ident(current_setting('stompbroker.schema'));
    EXCEPTION WHEN duplicate_schema OR unique_violation THEN NULL;
    END $$
"""


def choose(store: Backend) -> int:
    """Gives the id of the schema that this session uses from now on."""
    for schema, _ in store.execute(_CHOOSE):
        return int(schema)
    raise StoreError(f"the store {store.label} has no schema that this user may use")


def choose_for_host(store: Backend, host: str, may_create: bool) -> int:
    """Goes on from the schema that `choose` gave to the host's own."""
    name = f"{store.execute('SELECT current_schema()::text')[0][0]}{_INFIX}{host}"
    if len(name.encode()) > _LONGEST_NAME:
        raise StoreError(
            f"the store {store.label} would be in the schema {name}, but a name has at most"
            f" {_LONGEST_NAME} bytes; shorten the host's, or give it a url"
        )
    if not (found := store.execute(_CHOOSE_BY_NAME, [name])):
        if not may_create:
            raise StoreError(f"the store {store.label} does not exist: there is no schema {name}")
        if not store.execute(_MAY_CREATE)[0][0]:
            raise StoreError(
                f"the store {store.label} needs the schema {name}, which this user may not create;"
                " create it for the user, or grant CREATE on the database"
            )
        store.execute("SELECT set_config('stompbroker.schema', %s, false)", [name])
        store.execute(_CREATE)
        found = store.execute(_CHOOSE_BY_NAME, [name])
    return int(found[0][0])


def hosts_beside(store: Backend) -> list[str]:
    """The hosts that have a store in a schema named after this session's."""
    return sorted(host for (host,) in store.execute(_HOSTS))
