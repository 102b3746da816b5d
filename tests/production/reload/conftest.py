import pytest

from tests.production.reload.support import Site


@pytest.fixture(scope="package")
def shared_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("reload"), **{"host:shop": {}})
    with site.broker:
        yield site
    assert "Traceback" not in site.broker.log()


@pytest.fixture
def site(shared_site):
    """One process serves all the tests, so it also shows that reloads do not add up to harm."""
    yield shared_site
    shared_site.reset()
