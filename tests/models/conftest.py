import pytest

from agents.models.caller import Caller, Model
from agents.models.limits import Limits
from agents.models.served.openai import OpenAIChat
from agents.models.served.pool import Pool
from agents.settings.model import ModelSettings
from tests.support.faults import quick_retries  # noqa: F401


@pytest.fixture
async def connect(server):
    """Gives a caller of the stand-in, with some of the model's keys changed."""
    pools = []

    def connected(**keys):
        settings = ModelSettings(**server.model | keys)
        client = [keys["client"]] if "client" in keys else []
        pools.append(Pool(settings.base_url, settings.api_key_env, Limits(4), *client))
        return Caller(7, "a0", 0, {"writer": Model(settings, "", OpenAIChat(settings, pools[-1]))})

    yield connected
    for pool in pools:
        await pool.close()


@pytest.fixture
async def caller(connect):
    return connect()


@pytest.fixture
def scenario(scenario):
    """The smallest forum that still makes calls."""
    return scenario | {
        "population": {"size": 6, "min_comments": 3},
        "forum": {"ticks": 2, "activity": 1, "comment_rate": 1},
    }
