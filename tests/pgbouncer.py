"""Debian's PgBouncer in front of a test's PostgreSQL server."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.postgres import PASSWORD
from tests.support import free_port, unavailable, wait_until


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def pooled(server, url, **settings):
    """Gives the URL of the same database through the pooler."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if program is None:
        unavailable("pgbouncer")
    port = free_port()
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
    settings |= {"auth_type": "md5", "auth_file": "users"}
    lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
    lines += [f"{name} = {value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory(prefix="stompbroker-pgbouncer-") as folder:
        Path(folder, "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        Path(folder, "users").write_text(f'"broker" "{PASSWORD}"\n')
        user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if user:
            for path in (folder, *Path(folder).iterdir()):
                shutil.chown(path, user)
        command = [program, "--quiet", "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=folder, user=user) as process:
            try:
                wait_until(lambda: _listens(port))
                yield url.replace(f":{server.port}/", f":{port}/")
            finally:
                process.kill()
