import os
import signal

import pytest

from sim.engine.ray_start import connected
from storage.files import cache_dir
from tests.support.corpus import write_dump
from tests.support.runs import ROOT
from tests.support.server import StandIn
from tests.support.small_model import small_chat_model


def pytest_configure():
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
    settings.load_profile("seeded")
    # Workers inherit this. Each has one core, on which the idle threads of numerical libraries would only spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _apart_from_the_user(tmp_path_factory):
    """Keep tests from the user's keys, clusters and cached vectors. Only downloaded models are shared."""
    for name in ("OPENAI_API_KEY", "RAY_ADDRESS", "THREADSIM_PSEUDONYM_KEY"):
        os.environ.pop(name, None)
    os.environ["THREADSIM_HOME"] = str(tmp_path_factory.mktemp("home"))
    models = cache_dir() / "models"
    models.mkdir(exist_ok=True)
    os.environ["THREADSIM_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    (cache_dir() / "models").symlink_to(models)
    os.environ["PYTHONPATH"] = str(ROOT)


@pytest.fixture(scope="module")
def ray_running():
    """One real Ray for a module's runs, which saves starting one for each."""
    with connected(None, cores=2):
        yield


@pytest.fixture
def server():
    with StandIn() as standing:
        yield standing


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    return small_chat_model(tmp_path_factory.mktemp("small_model"))


@pytest.fixture(scope="session")
def dump(tmp_path_factory):
    return write_dump(tmp_path_factory.mktemp("dump"))


@pytest.fixture
def scenario(server, dump):
    """A small forum against the stand-in, in this process."""
    return {
        "corpus": str(dump),
        "population": {"size": 20, "min_comments": 3},
        "model": server.model,
        "embeddings": server.embeddings,
        "forum": {"ticks": 6, "tick_minutes": 30, "activity": 0.5, "comment_rate": 0.7},
        "engine": {"shards": 0},
    }
