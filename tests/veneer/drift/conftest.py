import pytest
from miniature import Miniature

collect_ignore = ["cases"]


@pytest.fixture
def miniature(tmp_path, monkeypatch):
    monkeypatch.setenv("VENEER_CACHE_DIR", str(tmp_path / "cache"))
    return Miniature(tmp_path)
