import pytest

from tests.support.browser import launched


@pytest.fixture(scope="module")
def browser():
    with launched() as chromium:
        yield chromium
