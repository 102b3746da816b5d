"""Debian's nginx and HAProxy, with the configurations of the manual."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.faults.support import accepts_connections
from tests.support import PATIENCE, unavailable, wait_until
from tests.support.peer import Peer

MANUAL = (Path(__file__).parents[2] / "docs/running/proxies.md").read_text()
# A client at this loopback address can be told from its proxy.
CLIENT = "127.0.0.9"

_AROUND_SITE = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include site.conf;
}
"""


def from_manual(language, replacements=(), place=0):
    """A code block, with the test's own addresses and files."""
    text = re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[place]
    for old, new in dict(replacements).items():
        assert old in text, old
        text = text.replace(old, str(new))
    assert "192.0.2." not in text and "example.com" not in text
    return text


@contextmanager
def _running(name, arguments, folder, port):
    program = shutil.which(name) or shutil.which(f"/usr/sbin/{name}") or unavailable(name)
    log = folder / f"{name}.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [program, *arguments], cwd=folder, stdout=output, stderr=output
        ) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or accepts_connections(port))
            assert process.poll() is None, log.read_text()
            yield log
        finally:
            process.kill()


def nginx(folder, site, port):
    (folder / "site.conf").write_text(site)
    (folder / "nginx.conf").write_text(_AROUND_SITE)
    return _running("nginx", ["-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder, port)


def haproxy(folder, configuration, port):
    # Its default follows the limit of open files, and can cost gigabytes.
    (folder / "haproxy.cfg").write_text(f"global\n    maxconn 100\n{configuration}")
    return _running("haproxy", ["-db", "-f", "haproxy.cfg"], folder, port)


def dial_as_client(port):
    return Peer(socket.create_connection(("127.0.0.1", port), PATIENCE, (CLIENT, 0)))
