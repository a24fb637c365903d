import pytest
from cluster import api_server
from rendering import locked, write_lock


@pytest.fixture(autouse=True)
def _outside_any_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def lock(tmp_path_factory):
    return write_lock(tmp_path_factory.mktemp("lock"), locked("0.30.0") | locked("0.35.0", cuda="13.2.1"))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as running:
        yield running
