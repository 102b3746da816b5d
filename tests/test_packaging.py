"""What users install, run from a folder that is not the checkout.

Each install goes into a new virtual environment, which borrows only this one's dependencies.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

import pytest

from stompbroker import __version__
from stompbroker._process import BrokerProcess
from tests.support import PATIENCE, need_program, unavailable

ROOT = Path(__file__).parents[1]
FOLDERS = {name: f"stompbroker/{name}" for name in ("admin", "migrations", "templates")}
FOLDERS["stompbroker"] = "stompbroker"
COMPILED = "wire/headers.py"


def run(*command, cwd):
    done = subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def project_files():
    """Those that a commit made now would hold."""
    need_program("git")
    if not (ROOT / ".git").exists():
        unavailable("a git checkout")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return [name for name in listing.split("\0") if (ROOT / name).is_file()]


@pytest.fixture
def source(project_files, tmp_path):
    """A copy, so that nothing left by an earlier build can stand in for a file not declared."""
    copy = tmp_path / "source"
    for name in project_files:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    # The whole hot path takes minutes, and `make test-compiled` builds that.
    extensions = copy / "stompbroker" / "extensions.py"
    narrowed = f"\nHOT_PATH = [{COMPILED!r}]\nSTAMP = "
    extensions.write_text(extensions.read_text().replace("\nSTAMP = ", narrowed))
    return copy


def sdist(source):
    run(sys.executable, "-m", "build", "--sdist", cwd=source)
    [archive] = (source / "dist").glob("*.tar.gz")
    return archive


def git_url(source):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *identity, "commit", "--no-gpg-sign", "--no-verify", "-m", "test", cwd=source)
    return f"git+{source.as_uri()}"


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE) as response:
        return response.read()


def check_that_an_edit_wins_over_its_extension(python, package):
    module = package / COMPILED
    where = "from stompbroker.wire import headers; print(headers.__file__)"
    assert run(python, "-c", where, cwd=package.parent).strip().endswith(".so")
    module.write_text(module.read_text() + "# An edit.\n")
    assert run(python, "-c", where, cwd=package.parent).strip() == str(module)
    assert "has changed" in run(python, "-m", "stompbroker", "--version", cwd=package.parent)
    (package / "extensions.stamp").unlink()
    assert run(python, "-c", where, cwd=package.parent).strip() == str(module)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("package", "build"), [(sdist, "compiled"), (git_url, "pure Python")])
def test_install_runs_the_broker_and_the_console(
    package, build, source, project_files, tmp_path, connect, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("STOMPBROKER_BUILD", raising=False)
    if build == "compiled":
        need_program("cc")
    else:
        monkeypatch.setenv("CC", str(tmp_path / "no-such-compiler"))
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    pip = sys.executable, "-m", "pip", "--python", python
    said = run(*pip, "install", "-v", "--no-deps", "--no-compile", package(source), cwd=tmp_path)
    assert ("no C compiler" in said) == (build != "compiled")
    shutil.rmtree(source)

    [site] = home.glob("lib/python*/site-packages")
    installed = {path.name for path in site.iterdir()}
    assert installed == {"stompbroker", f"stompbroker-{__version__}.dist-info"}
    for name in project_files:
        folder, _, rest = name.partition("/")
        assert folder not in FOLDERS or (site / FOLDERS[folder] / rest).is_file(), name

    # A path in a .pth file is searched, but its own .pth files, with the editable install, are not.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = "import stompbroker.admin; print(stompbroker.admin.__file__)"
    assert run(python, "-c", where, cwd=tmp_path).startswith(str(site))

    # The wrapper drops `python -m stompbroker` in favour of the installed command.
    wrapper = "sh", "-c", 'shift 3; exec "$0" "$@"', str(home / "bin" / "stompbroker")
    with BrokerProcess(tmp_path / "elsewhere", wrapper=wrapper) as broker:
        peer = connect(broker)
        peer.send("/queue/installed", "hello")
        peer.subscribe("/queue/installed")
        assert peer.receive().text == "hello"

        page = fetch(urljoin(broker.console_url, "/queues")).decode()
        assert "installed" in page
        assets = set(re.findall(r'"(/static/([^"?]+))', page))
        assert assets
        for path, name in assets:
            expected = (ROOT / "admin" / "static" / name).read_bytes()
            assert fetch(urljoin(broker.console_url, path)) == expected

        assert f"{__version__}, {build}" in fetch(broker.console_url).decode()
        assert f"this build is {build}" in broker.log()
    assert f"({build})" in run(python, "-m", "stompbroker", "--version", cwd=tmp_path)
    if build == "compiled":
        check_that_an_edit_wins_over_its_extension(python, site / "stompbroker")
