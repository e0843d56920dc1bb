import pytest

from tests.support.corpus import write_dump


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_dump(tmp_path_factory.mktemp("audit"), authors=60, posts=200)
