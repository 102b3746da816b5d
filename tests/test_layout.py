import ast
from pathlib import Path

from stompbroker.extensions import hot_modules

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


def compiled(kind):
    for path in hot_modules(ROOT / "stompbroker"):
        yield from (node for node in ast.walk(ast.parse(path.read_text())) if type(node) is kind)


def test_no_compiled_class_is_an_abc():
    """They would all share one cache, and `isinstance` would take one for another."""
    classes = compiled(ast.ClassDef)
    assert [each.name for each in classes if "ABC" in map(ast.unparse, each.bases)] == []


def test_no_compiled_function_catches_two_types_under_one_name():
    """The name would keep its first type, and catching the second would raise TypeError."""
    for function in compiled(ast.FunctionDef):
        handlers = [node for node in ast.walk(function) if isinstance(node, ast.ExceptHandler)]
        caught = {(each.name, ast.unparse(each.type)) for each in handlers if each.name}
        assert len(dict(caught)) == len(caught), function.name


def test_no_compiled_generator_is_nested_in_a_function():
    """Once it has ended, it would raise AttributeError in place of StopIteration."""
    for function in compiled(ast.FunctionDef):
        inner = [node for node in ast.walk(function) if isinstance(node, ast.FunctionDef)][1:]
        nodes = [node for each in inner for node in ast.walk(each)]
        assert not any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes), function.name


def test_no_compiled_property_counts_on_being_cached():
    """It would be worked out again at every use."""
    for function in compiled(ast.FunctionDef):
        assert "cached_property" not in map(ast.unparse, function.decorator_list), function.name
