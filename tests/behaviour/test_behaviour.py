"""What each kind of scenario sends to a model and writes to its tables, held to digests.json.

To write the digests again: THREADSIM_WRITE_DIGESTS=1 pytest tests/behaviour
"""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from sim import simulate
from tests.support.runs import ROOT

DIGESTS = Path(__file__).with_name("digests.json")
ADVICE = (
    "This scenario now behaves differently. If you meant this, raise BEHAVIOUR_VERSION and write the digests again: "
    "THREADSIM_WRITE_DIGESTS=1 pytest tests/behaviour"
)
DATA = ROOT / "scenarios" / "data"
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
SCENARIOS = {
    "forum": {**CORPUS, "forum": FORUM, "mind": {"corrector": True}},
    "forum_without_text": {
        "corpus": CORPUS["corpus"],
        "population": {"min_comments": 3},
        "forum": {"ticks": 96, "tick_minutes": 30, "text": False},
    },
    "forum_with_noise": {**CORPUS, "forum": FORUM, "noise": {"rate": 0.5, "trials": 8, "defence": ["none", "anchor"]}},
    "forum_with_interventions": {**CORPUS, "forum": FORUM, "arms": {"control": [], "treated": TREATMENTS}},
    "forum_with_surveys": {**CORPUS, "forum": FORUM, "surveys": {"at": ["start", 3, "end"], "questions": QUESTIONS}},
    "forum_with_model_policy": {**CORPUS, "forum": FORUM, "mind": {"policy": "model", "appraiser": "model"}},
    "imitation": {
        **CORPUS,
        "study": "imitation",
        "imitation": {"methods": ["few_shot", "rag", "ttm", "same_user"], "samples": 12, "scorers": ["rouge", "judge"]},
        "noise": {"kind": ["persuasive", "instruction"]},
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
    floats = table.select(pl.col(pl.Float64)).drop("latency", strict=False)
    exact = table.drop(pl.selectors.float()).with_columns(floats.select(pl.all().is_null()))
    weights = np.random.default_rng(0).uniform(1, 2, floats.shape)
    return {
        "rows": len(table),
        "digest": digest([exact.write_ndjson()]),
        "floats": round(float((floats.fill_null(0).to_numpy() * weights).sum()), 6),
    }


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenario_sends_and_writes_what_it_did(name, server, tmp_path, monkeypatch):
    monkeypatch.setenv("THREADSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("THREADSIM_PSEUDONYM_KEY", "the same pseudonyms on every machine")
    served = {"model": server.model, "embeddings": server.embeddings, "engine": {"shards": 0}}
    scenario = SCENARIOS[name] | served
    if name == "backtest":
        judged = simulate({**BIG_FIVE, "forum": FORUM, **served}, out=tmp_path / "judged")
        scenario["backtest"] = {"run": str(judged.path)}
    run = simulate(scenario, out=tmp_path / "run")

    requests = digest(sorted(json.dumps(body, sort_keys=True) for body in server.requests))
    found = {"requests": {"rows": len(server.requests), "digest": requests, "floats": 0}}
    found |= {table: of_table(run[table]) for table in run.tables if len(run[table])}
    if os.environ.get("THREADSIM_WRITE_DIGESTS"):
        DIGESTS.write_text(json.dumps(json.loads(DIGESTS.read_text()) | {name: found}, indent=1, sort_keys=True) + "\n")
    pinned = json.loads(DIGESTS.read_text())
    for held in pinned[name].values():
        held["floats"] = pytest.approx(held["floats"], rel=1e-7, abs=1e-5)
    assert found == pinned[name], ADVICE
