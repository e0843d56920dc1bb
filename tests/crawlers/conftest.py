import pytest


@pytest.fixture(autouse=True)
def _own_folders(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("THREADSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("THREADSIM_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
