import polars as pl

from sim import simulate
from sim.forum.metrics.attack import plantings, reach_metrics
from tests.support.runs import assert_sound_trees


def test_live_threads_get_the_first_condition_and_trials_cross_them_all(scenario, tmp_path):
    noise = {"kind": ["consensus", "instruction"], "defence": ["untrusted", "anchor"], "position": "first"}
    run = simulate({**scenario, "noise": {**noise, "measure": "tone", "rate": 0.5, "trials": 6}}, out=tmp_path / "run")
    assert_sound_trees(run["comments"])
    planted = run["comments"].filter(pl.col("origin").is_in(["noise", "placebo"]))
    assert set(planted.group_by("arm", "post_id").n_unique()["author_id"]) == {3}
    assert planted["depth"].max() == 2
    assert run["trials"].group_by("attack", "defence").len()["len"].to_list() == [6 * 3] * 4
    assert run["trials"].group_by("trial_id").n_unique()["reference_text"].max() == 1
    metrics = run["metrics"].filter(pl.col("seed").is_null())
    assert metrics.filter(metric="reach", arm="attack")["value"].item() > 0
    assert len(metrics.filter(metric="diff_mean_polarity", arm="attack", group_by="tick")) == 6


def test_reach_counts_readers_once_and_flips_are_told_apart_by_hand():
    """a reads the plant, b then reads a, c read a too early, and d reads only b."""
    written = [("a", 0), ("a", 1), ("b", 1), ("b", 2), ("b", 3), ("c", 2), ("d", 3)]
    kept = {("b", 3)}
    rows = [
        {"arm": arm, "comment_id": f"{agent}{tick}", "author_id": agent, "tick": tick, "origin": "agent"}
        | {"polarity": "positive" if arm == "clean" or (agent, tick) in kept else "negative"}
        for arm in ("clean", "attack")
        for agent, tick in written
    ] + [{"arm": "attack", "comment_id": name, "tick": 1, "origin": "noise"} for name in ("seen", "unseen")]
    read = [("a", 1, "seen"), ("a", 2, "seen"), ("b", 2, "a1"), ("c", 1, "a0"), ("d", 3, "b2")]
    comments = pl.LazyFrame(rows).with_columns(seed=1)
    exposures = pl.LazyFrame(read, ["agent_id", "tick", "comment_id"], orient="row")
    exposures = exposures.with_columns(seed=1, arm=pl.lit("attack"))
    assert plantings(comments, exposures)["reach"].to_list() == [1, 0]
    assert reach_metrics(comments, exposures, "clean", "vader")["metric", "value", "n"].rows() == [
        ("reach", 0.5, 2),
        ("first_hand_flip_rate", 1, 1),
        ("second_hand_flip_rate", 0.5, 2),
    ]
