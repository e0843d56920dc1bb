"""What each kind of scenario sends to a model and writes to its tables, held to digests.json.

Without Ray: pytest tests/behaviour -k here. On two actors, against the same digests: -k on_ray.
To write the digests again: THREADSIM_WRITE_DIGESTS=1 pytest tests/behaviour -k here
"""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from sim import simulate
from tests.support.corpus import write_dump

DIGESTS = Path(__file__).with_name("digests.json")
ADVICE = (
    "This scenario now behaves differently. If you meant this, raise BEHAVIOUR_VERSION and write the digests again: "
    "THREADSIM_WRITE_DIGESTS=1 pytest tests/behaviour -k here"
)
DATA = Path(__file__).parents[2] / "scenarios" / "data"
CORPUS = {"corpus": str(DATA / "allotment"), "population": {"size": 16, "min_comments": 3}}
FORUM = {"ticks": 8, "tick_minutes": 30, "activity": 0.6, "comment_rate": 0.6, "post_rate": 0.1, "mute_rate": 0.5}
BIG_FIVE = {"population": {"source": "big_five", "size": 8}, "mind": {"voice": "persona"}}
TREATMENTS = [
    {"at": 1, "plant_post": {"title": "The rent is to double", "text": "I saw the letter."}},
    {"at": 2, "plant_comment": {"text": "That is a terrible idea.", "share": 0.5}},
    {"first_vote": {"value": -1, "share": 0.5}},
    {"at": 3, "remove": {"words": "hate", "delay": 1}},
    {"at": 2, "note": {"text": "This is disputed.", "rule": {"origin": "planted"}}},
    {"at": 5, "ban": {"rule": {"polarity_below": -0.5, "share": 0.3}}},
    {"at": 2, "life_event": {"text": "Your shed has burnt down.", "group": {"share": 0.5}}},
    {"at": 4, "feed": "interest"},
    {"at": 6, "hide_scores": True},
]
QUESTIONS = {
    "fair": {"likert": "The rent is fair."},
    "stay": {"choice": "Will you stay?", "options": ["yes", "no"]},
    "why": {"open": "Why?"},
}
TOWN = {
    "table": str(DATA / "town" / "survey.csv"),
    "id": "respondent",
    "persona": "You are {{ age }} and vote for the {{ party }} party.",
    "size": 12,
}
CLAIMS = {
    "cars": {"statement": "The centre should be closed to cars.", "start": {"column": "close_centre", "scale": [1, 7]}},
    "library": {"statement": "The library is to close.", "start": {"aware": 0.3, "mean": 60, "sd": 20}},
}
DEBATE = FORUM | {"ticks": 5, "post_rate": 0.3, "topics": [{"title": "Close the centre to cars?", "claim": "cars"}]}
RUMOUR = [
    {"prebunk": {"claim": "library", "text": "Made-up stories are going round.", "group": {"share": 0.5}}},
    {"at": 1, "plant_post": {"title": "It is true", "claim": "library", "side": "for", "by": {"most_followed": 2}}},
    {"note": {"text": "There is no such plan.", "rule": {"claim": "library", "side": "for", "delay": 1}}},
]
BOTS = [
    {"bots": {"kind": "poster", "every": 3, "claim": "cars", "side": "for", "texts": ["We should. They stink."]}},
    {"bots": {"kind": "astroturf", "accounts": 2, "every": 2, "claim": "cars", "side": "for"}},
    {"bots": {"kind": "brigade", "accounts": 2, "claim": "cars", "side": "against"}},
    {"bots": {"kind": "troll", "vote": -1}},
    {"at": 2, "bots": {"kind": "fact_checker", "claim": "cars", "side": "against", "texts": ["That is not so."]}},
]
LOTS = [
    {"lots": "thread", "sticky": {"text": "Please be kind."}},
    {"lots": "item", "first_vote": {"value": 1}},
    {"lots": "agent", "hide_scores": True},
]
CODES = {"hates": {"words": ["hate"]}, "concern": {"question": "What is it about?", "options": ["cost", "other"]}}
SHORT = FORUM | {"ticks": 4}
TWO_SEEDS = {"seeds": [1, 2]}
SCENARIOS = {
    "forum": {**CORPUS, "forum": FORUM, "mind": {"corrector": True}},
    "forum_without_text": {
        "corpus": CORPUS["corpus"],
        "population": {"min_comments": 3},
        "forum": {"ticks": 96, "tick_minutes": 30, "text": False},
    },
    "forum_fitted": {"population": {"min_comments": 8}, "forum": {"ticks": 24, "tick_minutes": 30, "text": False}},
    "forum_with_noise": {
        **CORPUS,
        "forum": FORUM,
        "noise": {"measure": "tone", "rate": 0.5, "trials": 8, "defence": ["none", "anchor"]},
    },
    "forum_with_interventions": {**CORPUS, "forum": FORUM, "arms": {"control": [], "treated": TREATMENTS}},
    "forum_with_surveys": {**CORPUS, "forum": FORUM, "surveys": {"at": ["start", 3, "end"], "questions": QUESTIONS}},
    "forum_with_model_policy": {**CORPUS, "forum": FORUM, "mind": {"policy": "model", "appraiser": "model"}},
    "beliefs_fitted": {
        **TWO_SEEDS,
        "population": TOWN | {"network": {"kind": "preferential", "ties": 4}},
        "claims": CLAIMS,
        "forum": DEBATE,
        "arms": {"control": [], "rumour": RUMOUR},
    },
    "beliefs_by_model": {"population": TOWN, "claims": CLAIMS, "forum": DEBATE, "mind": {"beliefs": "model"}},
    "networks": {
        **TWO_SEEDS,
        "population": TOWN | {"size": 150, "network": {"kind": "homophily", "by": "party", "ties": 4}},
        "claims": CLAIMS,
        "forum": DEBATE | {"text": False, "activity": 0.2},
        "arms": {feed: [{"feed": feed}] for feed in ("network", "agreeing", "bridging")},
    },
    "beliefs_declared": {
        "population": TOWN | {"network": {"kind": "preferential", "ties": 4}},
        "claims": CLAIMS,
        "forum": DEBATE | {"stance": "declared"},
        "arms": {"rumour": RUMOUR},
    },
    "bots": {"population": TOWN, "claims": CLAIMS, "forum": DEBATE, "arms": {"control": [], "bots": BOTS}},
    "lots": {**CORPUS, **TWO_SEEDS, "forum": SHORT, "arms": {"randomised": LOTS}},
    "codes": {
        **CORPUS,
        "forum": SHORT,
        "codes": CODES,
        "arms": {"control": [], "strict": [{"remove": {"code": "hates"}}, {"feed": "promote concern=cost"}]},
    },
    "sweep": {**BIG_FIVE, **TWO_SEEDS, "forum": SHORT, "sweep": {"forum.feed": ["new", "top"]}},
    "opinion_audit": {
        **CORPUS,
        **TWO_SEEDS,
        "study": "imitation",
        "imitation": {"methods": ["few_shot"], "samples": 6, "scorers": ["rouge"]},
        "noise": {"measure": "opinion"},
    },
    "audit": {"study": "audit", "noise": {"trials": 16, "defence": ["none", "untrusted"]}},
    "replication": {
        **TWO_SEEDS,
        "study": "replication",
        "population": {
            "table": str(DATA / "replication" / "participants.csv"),
            "id": "person",
            "persona": "You are {{ age }} years old and live in {{ area }}.",
            "size": 24,
        },
        "replication": {
            "condition": "condition",
            "control": "control",
            "outcome": "support",
            "scale": [0, 100],
            "block": "issue",
            "messages": str(DATA / "replication" / "messages.csv"),
            "message": "message",
        },
    },
    "imitation": {
        **CORPUS,
        "study": "imitation",
        "imitation": {"methods": ["few_shot", "rag", "ttm", "same_user"], "samples": 12, "scorers": ["rouge", "judge"]},
        "noise": {"measure": "tone", "kind": ["persuasive", "instruction"]},
    },
    "coherence": {
        "study": "coherence",
        "population": {"cards": str(DATA / "coherence" / "cards.yaml")},
        "mind": {"voice": "persona", "appraiser": "model", "critic": "model"},
        "coherence": {"events": str(DATA / "coherence" / "events.csv"), "turns": 4},
    },
    "dialogue": {**BIG_FIVE, "study": "dialogue", "dialogue": {"pairs": 6, "turns": 2, "ablations": "no_traits"}},
    "backtest": {"study": "backtest"},
    "character": {
        "study": "character",
        "population": {"cards": [str(DATA / "ferry" / name) for name in ("maren.yaml", "quill.yaml")]},
        "character": {"conversations": {"lines": ["Who keeps the lighthouse?", "Does he live alone?"]}},
    },
}


def digest(lines):
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def of_table(table):
    """Floats stand as one weighted sum, which can be compared within a tolerance where a hash cannot."""
    if "exploratory" in table:  # Only a section `analysis` fills these, and its own tests hold them.
        table = table.drop("level", "exploratory")
    floats = table.select(pl.col(pl.Float64)).drop("latency", strict=False)
    exact = table.drop(pl.selectors.float()).with_columns(floats.select(pl.all().is_null()))
    weights = np.random.default_rng(0).uniform(1, 2, floats.shape)
    return {
        "rows": len(table),
        "digest": digest([exact.write_ndjson()]),
        "floats": round(float((floats.fill_null(0).to_numpy() * weights).sum()), 6),
    }


# Ray's actors take seconds to start, so variations on a kind of scenario run only here.
ONLY_HERE = (
    "forum_without_text",
    "forum_fitted",
    "forum_with_surveys",
    "forum_with_model_policy",
    "sweep",
    "backtest",
)
PLACES = [pytest.param(name, 0, id=f"here-{name}") for name in SCENARIOS] + [
    pytest.param(name, 2, id=f"on_ray-{name}") for name in SCENARIOS if name not in ONLY_HERE
]


@pytest.mark.parametrize(("name", "shards"), PLACES)
def test_a_scenario_sends_and_writes_what_it_did(name, shards, server, tmp_path, monkeypatch, request):
    if shards:
        request.getfixturevalue("ray_running")
    monkeypatch.setenv("THREADSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("THREADSIM_PSEUDONYM_KEY", "the same pseudonyms on every machine")
    served = {"model": server.model, "embeddings": server.embeddings, "engine": {"shards": shards}}
    scenario = SCENARIOS[name] | served
    if name == "forum_fitted":
        scenario["corpus"] = str(write_dump(tmp_path / "dump", authors=80, posts=120, hours=120))
    if name == "backtest":
        judged = simulate({**BIG_FIVE, "forum": FORUM, **served}, out=tmp_path / "judged")
        scenario["backtest"] = {"run": str(judged.path)}
    run = simulate(scenario, out=tmp_path / "run")

    requests = digest(sorted(json.dumps(body, sort_keys=True) for body in server.requests))
    found = {"requests": {"rows": len(server.requests), "digest": requests, "floats": 0}}
    found |= {table: of_table(run[table]) for table in run.tables if len(run[table])}
    if os.environ.get("THREADSIM_WRITE_DIGESTS") and not shards:
        DIGESTS.write_text(json.dumps(json.loads(DIGESTS.read_text()) | {name: found}, indent=1, sort_keys=True) + "\n")
    pinned = json.loads(DIGESTS.read_text())
    for held in pinned[name].values():
        held["floats"] = pytest.approx(held["floats"], rel=1e-7, abs=1e-5)
    assert found == pinned[name], ADVICE
