import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from stompbroker.cli import main
from tests.config.support import ALICE, HASH


@pytest.fixture
def check(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text):
        (tmp_path / "broker.ini").write_text(text)
        status = main(["check-config", "--config", "broker.ini"])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def check_tls(check, tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("localhost")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.private_key_pem.write_to_path(tmp_path / "other.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    locked = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"phrase"),
    )
    (tmp_path / "locked.pem").write_bytes(locked)

    def run(**changes):
        files = {"tls_certificate": "cert.pem", "tls_key": "key.pem", "tls_client_ca": "ca.pem"}
        lines = "".join(f"{key} = {name}\n" for key, name in (files | changes).items())
        return check(f"[broker]\ntls_listen = localhost:1\n{lines}")

    return run


def test_good_settings_are_summarised_and_nothing_is_created(check, tmp_path):
    status, out, err = check(f"{ALICE}[queue:a.>]\nprefetch = 1")
    assert (status, err) == (0, "")
    for part in ("broker.ini: OK", "127.0.0.1:61613", "alice", "refused", "[queue:a.>]"):
        assert part in out
    assert [file.name for file in tmp_path.iterdir()] == ["broker.ini"]


def test_the_summary_shows_no_secret(check):
    _, out, _ = check(f"{ALICE}[store]\nurl = postgresql://a:s3cret@h/d?password=s3cret")
    assert "PostgreSQL" in out
    assert "s3cret" not in out
    assert HASH not in out


def test_a_mistake_is_one_line_and_status_1(check):
    cause = "unknown key 'prefech' in [queue]; did you mean prefetch?"
    assert check("[queue]\nprefech = 1") == (1, "", f"stompbroker: broker.ini, line 2: {cause}\n")


def test_matching_tls_files_pass(check_tls):
    status, out, _ = check_tls()
    assert status == 0
    assert "tls_listen" in out


@pytest.mark.parametrize(
    ("key", "name", "cause"),
    [
        ("tls_certificate", "gone.pem", "No such file"),
        ("tls_certificate", "key.pem", "no PEM certificate"),
        ("tls_client_ca", "broker.ini", "no PEM certificate"),
        ("tls_key", "cert.pem", "no usable PEM key"),
        ("tls_key", "other.pem", "KEY_VALUES_MISMATCH"),
        ("tls_key", "locked.pem", "is encrypted"),
    ],
)
def test_an_unusable_tls_file_is_named(check_tls, key, name, cause):
    status, _, err = check_tls(**{key: name})
    assert status == 1
    assert err.startswith(f"stompbroker: {key}: ")
    assert name in err
    assert cause in err


def test_a_warning_goes_to_stderr_and_leaves_the_status_at_0(check):
    status, out, err = check("[queue]\ndead_letter_queue = off")
    assert (status, out.splitlines()[0]) == (0, "broker.ini: OK")
    assert err.startswith("stompbroker: warning: broker.ini, line 2: dead_letter_queue cannot be")
