"""Debian's PostgreSQL server, in a temporary folder, for the tests that need one.

Import both fixtures into a conftest.py. `postgres_url` is then a new, empty database.
"""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import reserved_port

PASSWORD = "not-to-be-shown"


def find_programs():
    """A version that is on the PATH comes before Debian's."""
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(installed, key=lambda path: float(path.parts[-3]), default=None)
    if initdb := shutil.which("initdb") or newest:
        return Path(initdb).parent
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs PostgreSQL")


class PostgresServer:
    """Running from `with` to its end. `stop` and `start` keep its port and its data."""

    def __init__(self):
        self._programs = find_programs()
        self._names = (f"store_{number}" for number in itertools.count())
        self._reservation = ExitStack()
        self.port = self._reservation.enter_context(reserved_port())

    def __enter__(self):
        # Not under pytest's folder, which the user postgres may not enter.
        self._folder = Path(tempfile.mkdtemp(prefix="stompbroker-postgres-"))
        try:
            (self._folder / "password").write_text(PASSWORD)
            if os.geteuid() == 0:
                for path in (self._folder, self._folder / "password"):
                    shutil.chown(path, "postgres")
            access = ("--username=broker", "--pwfile=password", "--auth=md5")
            self._run("initdb", "--pgdata=data", "--no-sync", "--locale=C", "-EUTF8", *access)
            self.start()
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        return self

    def __exit__(self, *error):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)
        self._reservation.close()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", "--wait", "-o", options)

    def stop(self):
        """As abruptly as a crash."""
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate", "--wait")

    def refuse_everyone(self):
        self.stop()
        (self._folder / "data/pg_hba.conf").write_text("host all all 127.0.0.1/32 reject\n")
        self.start()

    def url(self, database):
        return f"postgresql://broker:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = next(self._names)
        run_sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        run_sql(self.url("postgres"), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _run(self, program, *arguments):
        result = subprocess.run(
            [self._programs / program, *arguments],
            cwd=self._folder,
            user="postgres" if os.geteuid() == 0 else None,  # it refuses to run as root
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, result.stdout + result.stderr


def run_sql(url, sql):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    url = postgres_server.new_database()
    yield url
    postgres_server.drop_database(url)
