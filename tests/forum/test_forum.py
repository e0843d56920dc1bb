import re
from datetime import UTC, datetime

import polars as pl
import pytest

from sim import simulate
from tests.support.corpus import START, dump_rows, write_dump
from tests.support.runs import SHARED_DATA, assert_same_tables, assert_sound_trees, needs_real_data
from tests.support.server import prompt_of

NOISE = {"measure": "tone", "rate": 0.5, "trials": 20}


def test_a_run_under_attack_has_three_arms_and_paired_trials(scenario, tmp_path):
    run = simulate({**scenario, "noise": NOISE}, out=tmp_path / "run")
    comments = run["comments"]
    assert_sound_trees(comments)
    origins = {arm: set(part["origin"]) - {"corpus", "agent"} for (arm,), part in comments.group_by("arm")}
    assert origins == {"clean": set(), "placebo": {"placebo"}, "attack": {"noise"}}
    trials = run["trials"].group_by("trial_id").agg(pl.col("arm").sort())
    assert trials["arm"].to_list() == [["attack", "placebo", "resample"]] * NOISE["trials"]
    pooled = run["metrics"].filter(pl.col("seed").is_null(), pl.col("group").is_null())
    assert pooled.filter(pl.col("metric").is_in(["asr", "net_asr"]))["value"].is_not_null().sum() == 2


def test_trials_leave_the_clean_arm_as_it_would_be_without_noise(scenario, tmp_path):
    quiet = simulate(scenario, out=tmp_path / "quiet")
    noisy = simulate({**scenario, "noise": NOISE}, out=tmp_path / "noisy")
    for table in ("comments", "votes", "states"):
        assert noisy[table].filter(arm="clean").equals(quiet[table])


def test_scores_are_one_plus_the_votes(scenario, tmp_path):
    run = simulate(scenario, out=tmp_path / "run")
    votes = run["votes"].drop_nulls("comment_id")
    assert len(votes) > 0
    assert run["comments"]["score"].sum() == len(run["comments"]) + votes["value"].sum()


@pytest.mark.parametrize("voice", ["persona", "few_shot", "rag"])
def test_nothing_written_after_the_start_reaches_a_persona(scenario, server, tmp_path, voice):
    start = START + 24 * 3600
    scenario["forum"]["start"] = datetime.fromtimestamp(start, UTC)
    scenario["mind"] = {"voice": voice}
    posts, comments = dump_rows()
    later = {f"k{row['id']}" for row in comments if row["created_utc"] >= start}
    run = simulate(scenario, out=tmp_path / "run")
    seen = set(re.findall(r"kc\d+x\d+", " ".join(map(prompt_of, server.requests))))
    assert seen
    assert not seen & later

    without = write_dump(tmp_path / "dump", (posts, [row for row in comments if row["created_utc"] < start]))
    simulated = set(run.tables) - {"metrics", "realism"}
    assert_same_tables(run, simulate({**scenario, "corpus": str(without)}, out=tmp_path / "without"), simulated)


def test_further_agents_say_whose_history_they_reuse(scenario, tmp_path):
    agents = simulate(scenario, out=tmp_path / "run")["agents"]
    further = agents.drop_nulls("reuses").join(agents, left_on="reuses", right_on="agent_id")
    assert (len(agents), len(further)) == (20, 8)
    assert (further["source_author_id"] == further["source_author_id_right"]).all()
    assert (further["reactivity"] != further["reactivity_right"]).all()
    assert not agents["source_author_id"].str.contains("user").any()


@needs_real_data
def test_real_threads_grow_sound_trees(scenario, tmp_path):
    changes = {"corpus": str(SHARED_DATA / "localllama"), "population": {"size": 5000}, "mind": {"voice": "few_shot"}}
    run = simulate({**scenario, **changes, "forum": {"ticks": 48}}, out=tmp_path / "run")
    assert len(run["comments"].filter(origin="agent")) > 200
    assert_sound_trees(run["comments"])
