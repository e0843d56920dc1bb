"""Runs on two Ray nodes, of which parts are killed."""

import itertools
import json
import os
from collections import defaultdict
from importlib import metadata

import jsonschema
import psutil
import pytest
import yaml

from sim import simulate
from tests.support.cluster import two_nodes
from tests.support.faults import error
from tests.support.runs import ROOT, assert_same_tables
from tests.support.server import StandIn, by_chance


def test_the_launchers_file_fits_rays_own_schema():
    schema = json.loads(metadata.distribution("ray").locate_file("ray/autoscaler/ray-schema.json").read_bytes())
    jsonschema.validate(yaml.safe_load((ROOT / "ray_cluster.yaml").read_bytes()), schema)


class Locked(StandIn):
    """Answers only those who have the key."""

    async def _chat(self, request):
        known = request.headers.get("Authorization") == f"Bearer {os.environ.get('OPENAI_API_KEY')}"
        return await super()._chat(request) if known or not self.key else error(401, "Bad key")


@pytest.fixture
def server():
    with Locked() as standing:
        yield standing


def test_two_nodes_equal_one_even_when_an_actor_and_a_node_are_killed(scenario, server, tmp_path, monkeypatch):
    scenario |= {"mind": {"voice": "rag", "critic": "none"}, "noise": {"rate": 0.5, "trials": 2}, "seeds": [1, 2]}
    alone, seen = simulate(scenario, out=tmp_path / "alone"), []

    def kill_actor():
        seen.append(actors_by_node(cluster))
        psutil.Process(seen[-1][worker.node_id][0]).kill()

    def kill_node():
        cluster.remove_node(worker, allow_graceful=False)

    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/only-the-nodes-have-this")
    with two_nodes() as (cluster, worker):
        monkeypatch.setenv("OPENAI_API_KEY", "sk-that-only-the-driver-has")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        del scenario["model"]["base_url"]
        server.key, server.latency = os.environ["OPENAI_API_KEY"], 0.05
        scenario["engine"] = {"shards": 2, "address": cluster.address}
        server.answer = with_events({60: kill_actor, 160: kill_node})
        assert_same_tables(alone, simulate(scenario, out=tmp_path / "broken"))
        assert not cluster.worker_nodes

    assert [len(pids) for pids in seen[0].values()] == [1, 1]


def with_events(events):
    calls = itertools.count()

    def answer(body):
        events.get(next(calls), lambda: None)()
        return by_chance(body)

    return answer


def actors_by_node(cluster):
    pids = defaultdict(list)
    for actor in cluster.global_state.actor_table(None).values():
        if actor["State"] == "ALIVE":
            pids[actor["Address"]["NodeID"]].append(actor["Pid"])
    return dict(pids)
