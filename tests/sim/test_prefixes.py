from collections import defaultdict

from sim import simulate
from tests.support.server import StandIn


def test_an_agents_prompts_differ_only_at_the_end_and_go_to_one_server(scenario, server, tmp_path):
    scenario |= {"mind": {"voice": "few_shot", "critic": "none"}, "population": {"min_comments": 3}}
    with StandIn() as second:
        scenario["model"] |= {"base_url": [server.url, second.url], "concurrency": 1}
        calls = simulate(scenario, out=tmp_path / "run")["calls"]
    homes = defaultdict(set)
    for standing in (server, second):
        for body in standing.requests:
            homes[str(body["messages"][:-1])].add(standing.url)
    assert len(homes) == calls["agent_id"].n_unique() < len(calls)
    assert {len(urls) for urls in homes.values()} == {1}
