import pytest

RETAINING = """
[queue:>]
retain = 1h
retry_delays = 10s
[queue:plain]
retain =
[topic:news]
retain = 1h
"""


@pytest.fixture
def world(make_world):
    return make_world(RETAINING)
