"""Which server an actor would call. No Ray starts, and nothing is sent."""

import os
from unittest.mock import Mock, patch

import pytest

from agents.models.limits import Limits
from agents.models.served.pool import Pool
from agents.settings.model import ModelSettings
from sim.engine.keys import variables_for
from sim.engine.ray_start import set_switches


@pytest.mark.parametrize("node_has_its_own", [False, True])
@pytest.mark.parametrize(
    ("client", "address", "key"),
    [("auto", "OPENAI_BASE_URL", "OPENAI_API_KEY"), ("azure", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY")],
)
async def test_an_actor_takes_the_drivers_address_and_key(server, client, address, key, node_has_its_own):
    set_switches(own_ray=True)
    from sim.engine.ray_actors import HostActor

    model = ModelSettings(provider="openai", name="any", client=client)
    with patch.dict(os.environ, {address: f"{server.url}/driver", key: "the-drivers"}, clear=True):
        handed_over = variables_for([model])
    of_the_node = {address: f"{server.url}/node", key: "the-nodes"} if node_has_its_own else {}
    with patch.dict(os.environ, of_the_node, clear=True):
        HostActor(Mock(), Mock(), b"", handed_over)
        pool = Pool(model.base_url, model.api_key_env, Limits(1), model.client)
    await pool.close()
    assert [(own.base_url, own.key) for own in pool.servers] == [(f"{server.url}/driver", "the-drivers")]
