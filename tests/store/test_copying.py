import os
import subprocess
import sys
import threading

import pytest

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import QueueRecord, StoredQueue
from stompbroker.store import StoreError, copying
from stompbroker.store.writer import Writer
from tests.postgres import PASSWORD
from tests.store import specimen
from tests.store.sqlite.cramped import limit_files
from tests.store.support import A, commit, counts, key, read_all, row, stored


def stompbroker(*words, **options):
    command = [sys.executable, "-m", "stompbroker", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def refusal(*words, **options):
    result = stompbroker(*words, **options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert PASSWORD not in result.stderr
    return result.stderr


@pytest.fixture
def config(url, tmp_path):
    (tmp_path / "broker.ini").write_text(f"[store]\nurl = {url}\n")
    return ("--config", tmp_path / "broker.ini")


@pytest.fixture
def backups(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups"


def test_a_store_is_copied_to_postgresql_and_back(path, postgres_url, tmp_path, open_store):
    specimen.write(f"sqlite:///{path}")
    for source, target in ((path, postgres_url), (postgres_url, "back.db")):
        result = stompbroker("copy-store", source, target, cwd=tmp_path)
        assert (result.stdout, result.stderr) == ("copied and counted: queues 5, messages 12\n", "")
    for url in (postgres_url, f"sqlite:///{tmp_path}/back.db", f"sqlite:///{path}"):
        specimen.check(open_store(url))


def test_a_copy_of_many_pages_and_large_bodies_reports_its_progress(
    database, url, tmp_path, open_store
):
    rows = [row(n, body=bytes(3 << 20 if n == 1500 else 9)) for n in range(2500)]
    commit(database, inserts=rows)
    database.close()
    reports, target = [], f"sqlite:///{tmp_path}/copy.db"
    assert copying.copy_store(url, target, lambda *now: reports.append(now)) == (2, 2500, 0)
    assert reports[0] == (1000, 2500)
    assert reports[-1] == (2500, 2500)
    assert read_all(open_store(target)) == rows


def test_options_and_the_last_rank_are_copied_and_backed_up(database, url, tmp_path, open_store):
    record = QueueRecord(A, "pattern", "/queue/a.>", options={"é": "1"})
    last = row(1, due=5)._replace(key=key(1, 11 << keys.SEQUENCE_BITS))
    commit(database, queues={A: record}, inserts=[last])
    database.close()
    copying.copy_store(url, f"sqlite:///{tmp_path}/copy.db", lambda *now: None)
    copying.back_up(url, tmp_path / "backup.db")
    for name in ("copy.db", "backup.db"):
        copy = open_store(f"sqlite:///{tmp_path}/{name}")
        assert (copy.opening.queues[0], read_all(copy)) == (StoredQueue(record, 0, 1), [last])


def test_a_copy_that_loses_a_row_is_not_kept(url, tmp_path, open_store, monkeypatch):
    source = f"sqlite:///{tmp_path}/source.db"
    specimen.write(source)
    write = Writer.write

    def lose_one(writer, batch):
        batch.inserts = [one for one in batch.inserts if one.body != b"plain"]
        write(writer, batch)

    monkeypatch.setattr(Writer, "write", lose_one)
    with pytest.raises(StoreError, match="only 11 of 12 messages"):
        copying.copy_store(source, url, lambda copied, total: None)
    assert (stored(url), open_store(url).opening.queues) == (0, [])


def test_a_store_that_is_served_or_not_empty_is_refused(database, url, tmp_path):
    other = tmp_path / "other.db"
    assert "in use by another broker" in refusal("copy-store", url, other)
    assert not other.exists()
    specimen.write(f"sqlite:///{other}")
    assert "in use by another broker" in refusal("copy-store", other, url)
    database.close()
    assert "is not empty" in refusal("copy-store", other, url)
    assert "the same store" in refusal("copy-store", url, url)


def test_a_source_that_is_no_store_is_refused(url, tmp_path):
    assert "there is no store" in refusal("copy-store", url, "copy.db", cwd=tmp_path)
    mistyped = f"postgresql:/broker:{PASSWORD}@127.0.0.1/db"
    assert "not a store" in refusal("copy-store", mistyped, "copy.db", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_backup_holds_every_kind_of_row(url, config, backups, open_store):
    specimen.write(url)
    result = stompbroker("backup", "today.db", *config, cwd=backups)
    assert result.stdout.startswith("wrote today.db")
    assert [(file.name, file.stat().st_mode & 0o777) for file in backups.iterdir()] == [
        ("today.db", 0o600)
    ]
    restored = open_store(f"sqlite:///{backups}/today.db")
    specimen.check(restored)
    assert restored._backend.execute("PRAGMA auto_vacuum") == [(2,)]


def test_a_backup_taken_during_commits_is_one_moment(database, config, backups, open_store):
    window, stop = 3000, threading.Event()
    commit(database, inserts=[row(n) for n in range(window)])

    def slide():
        first = 0
        while not stop.wait(0.001):
            commit(database, inserts=[row(first + window)], deletes={key(first): A})
            first += 1

    broker = threading.Thread(target=slide)
    broker.start()
    result = stompbroker("backup", backups / "live.db", *config)
    stop.set()
    broker.join()
    assert result.returncode == 0, result.stderr
    restored = open_store(f"sqlite:///{backups}/live.db")
    found = [one.key for one in read_all(restored)]
    assert found[0] > key(0)
    assert found == list(range(found[0], found[0] + window))
    assert counts(restored)[A] == (window, 0)


def test_a_backup_never_replaces_a_file(database, config, backups):
    (backups / "old.db").write_text("precious")
    assert "already exists" in refusal("backup", backups / "old.db", *config)
    assert (backups / "old.db").read_text() == "precious"


def test_a_backup_that_fails_leaves_nothing(database, config, backups):
    assert "No such file" in refusal("backup", backups / "missing/new.db", *config)
    commit(database, inserts=[row(1, body=bytes(3 << 20))])

    cramped = {"preexec_fn": lambda: limit_files(1 << 20)}
    assert "cannot write" in refusal("backup", backups / "new.db", *config, **cramped)
    assert list(backups.iterdir()) == []


def test_a_backup_goes_into_a_folder_whose_name_is_not_utf8(database, config, backups):
    folder = backups / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    result = stompbroker("backup", folder / "new.db", *config)
    assert (result.returncode, result.stderr) == (0, "")
    assert [file.name for file in folder.iterdir()] == ["new.db"]


@pytest.mark.parametrize("words", [("backup",), ("copy-store", "stompbroker.db")])
def test_a_closed_pipe_ends_a_finished_copy_quietly(words, tmp_path, open_store):
    specimen.write(f"sqlite:///{tmp_path}/stompbroker.db")
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "stompbroker", *words, "new.db"]
    with open(writing, "wb") as pipe:
        result = subprocess.run(command, cwd=tmp_path, stdout=pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, b"")
    specimen.check(open_store(f"sqlite:///{tmp_path}/new.db"))
