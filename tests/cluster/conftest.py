import pytest

from tests.cluster.support import Cluster
from tests.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture
def cluster(tmp_path, postgres_url):  # noqa: F811
    with Cluster(tmp_path, postgres_url) as nodes:
        yield nodes
    nodes.assert_no_faults()
