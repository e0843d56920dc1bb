"""A forum runs ahead of its texts, and no table shows it."""

import itertools
import random
import tempfile
from pathlib import Path

import polars as pl
import pytest
from aiohttp import web
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from sim import RunStoppedError, simulate
from tests.support.runs import assert_same_tables
from tests.support.server import StandIn, by_chance, dice

FORUM = {"ticks": 10, "tick_minutes": 30, "activity": 0.3, "comment_rate": 0.6, "post_rate": 0.15}
TREATED = [
    {"at": 1, "life_event": {"text": "Your shed has burnt down.", "group": {"share": 0.5}}},
    {"at": 2, "note": {"text": "Disputed.", "rule": {"score_below": 1}}},
    {"at": 3, "remove": {"origin": "agent", "share": 0.2, "delay": 1}},
    {"at": 4, "bots": {"kind": "troll", "every": 3}},
]
BUSY = {
    "population": {"source": "big_five", "size": 20},
    "mind": {"voice": "persona"},
    "claims": {"cars": "Town centres should be closed to cars."},
    "forum": FORUM | {"topics": [{"title": "Cars?", "claim": "cars"}, "Slugs?"]},
    "noise": {"rate": 0.3, "trials": 3, "rounds": 2},
    "surveys": {"at": [2, 6], "group": {"share": 0.4}, "questions": {"fair": {"likert": "The rent is fair."}}},
    "arms": {
        "clean": [],
        "treated": TREATED,
        "worded": {"noise": "none", "interventions": [{"remove": {"words": "hate"}}]},
    },
    "budget": {"failures": 1},
}


def sometimes_silent(body):
    return "" if dice(body).random() < 0.1 else by_chance(body)


def busy(server, ahead):
    model = server.model | {"retries": 0}
    return BUSY | {"model": model, "embeddings": server.embeddings, "engine": {"shards": 0, "ahead": ahead}}


@pytest.fixture(scope="module")
def with_barrier(tmp_path_factory):
    with StandIn(sometimes_silent) as server:
        return simulate(busy(server, 0), out=tmp_path_factory.mktemp("barrier")), len(server.requests)


@settings(max_examples=4, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.integers(1, 12), st.integers(0, 2**32))
def test_any_look_ahead_latency_and_stop_give_the_same_tables(with_barrier, ahead, seed):
    expected, calls = with_barrier
    draw, asked = random.Random(seed), itertools.count()
    stops_at = draw.randrange(10, calls - 10)

    def until_the_credit_ends(body):
        return web.json_response({}, status=402) if next(asked) >= stops_at else sometimes_silent(body)

    with StandIn(until_the_credit_ends, latency=draw.uniform(0, 0.03)) as server, tempfile.TemporaryDirectory() as out:
        with pytest.raises(RunStoppedError):
            simulate(busy(server, ahead), out=Path(out))
        server.answer = sometimes_silent
        assert_same_tables(expected, simulate(busy(server, draw.choice([0, ahead, 256])), out=Path(out)))


def test_a_failed_call_leaves_a_comment_without_text(with_barrier):
    run, _ = with_barrier
    failed = run["calls"].filter(purpose="draft", outcome="empty").select("arm", "tick", "agent_id").rows()
    comments = run["comments"].filter(pl.col("text").is_null(), origin="agent").select("arm", "tick", "author_id")
    posts = run["posts"].filter(title="", origin="agent").select("arm", "tick", "author_id")
    assert len(comments) > 0
    assert sorted(comments.rows() + posts.rows()) == sorted(failed)


def test_the_structure_does_not_depend_on_any_answer(scenario, server, play):
    spoken = play(scenario, budget={"failures": 1})
    server.answer = sometimes_silent
    for other in (play(scenario, budget={"failures": 1}), play(scenario, {"forum.text": False})):
        assert_same_tables(spoken, other, ["votes", "exposures"])
        assert spoken["comments"]["comment_id", "parent_id"].equals(other["comments"]["comment_id", "parent_id"])


@pytest.mark.parametrize("ahead", [0, 3])
def test_turns_of_later_ticks_start_early_but_no_further_than_allowed(scenario, server, play, ahead):
    """Answers get ids in the order in which they were asked for."""
    numbers = itertools.count()
    server.answer, server.latency = lambda body: f"Number {next(numbers)}.", 0.05
    run = play(scenario, {"engine.ahead": ahead, "forum.activity": 0.2, "forum.ticks": 12, "mind.voice": "persona"})
    own = run["comments"].filter(origin="agent").sort(pl.col("text").str.extract(r"\d+", 0).cast(pl.Int64))
    lead = (own["tick"].cum_max() - own["tick"]).max()
    assert lead <= ahead and bool(lead) == bool(ahead)
