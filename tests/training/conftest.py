import pytest

from tests.support.tiny_model import write_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    pytest.importorskip("trl")
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))
