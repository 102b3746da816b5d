import pytest


@pytest.fixture
def raised(caplog):
    def wait_for(world, kind, step=lambda: None, not_for=9):
        assert kind not in world.repeat(step, not_for)
        world.repeat(step, 8)
        (warning,) = world.warnings(kind)
        world.repeat(step, 5)
        assert [each.since for each in world.warnings(kind)] == [warning.since]
        lines = [r.getMessage() for r in caplog.records if r.levelname == "WARNING"]
        (line,) = [line for line in lines if line.startswith(kind)]
        assert warning.advice in line
        return warning

    return wait_for
