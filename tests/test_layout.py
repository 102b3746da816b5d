from pathlib import Path

ROOT = Path(__file__).parents[1]
MOST_FILES = 20


def test_no_folder_has_more_files_than_one_can_take_in():
    folders = {
        path.parent
        for top in ("admin", "benchmarks", "docs", "stompbroker", "templates", "tests")
        for path in (ROOT / top).rglob("*.*")
        if not {"__pycache__", "node_modules"}.intersection(path.parts)
    }
    sizes = {folder: sum(path.is_file() for path in folder.iterdir()) for folder in folders}
    assert {folder: size for folder, size in sizes.items() if size > MOST_FILES} == {}
