"""Who speaks, whom they answer, and what experience does to them."""

import numpy as np
import polars as pl
import pytest

from benchmarks.field import figures
from sim.forum.people.activity import Activity, drawn_talk
from storage.errors import InputError

CLAIM = {"cars": {"statement": "Close the centre to cars."}}
REMOVAL = {"control": [], "moderated": [{"remove": {"origin": "agent"}}]}


@pytest.fixture
def debate(topical):
    topics = [{"title": "Close the centre to cars?", "claim": "cars"}]
    forum = topical["forum"] | {"ticks": 40, "activity": 0.3, "topics": topics}
    return topical | {"population": {"source": "big_five", "size": 90}, "forum": forum, "claims": CLAIM}


def value(run, metric, arm):
    rows = run["metrics"].filter(pl.col("seed").is_null(), pl.col("group_by").is_null(), metric=metric, arm=arm)
    return rows["value"].item()


@pytest.mark.parametrize(("share", "writing"), [(0.02, 0.3), (0.5, 0.05), (1, 0.6), (1, 1), (0.3, 0)])
def test_the_share_of_visits_that_write_is_the_one_asked_for_however_unequal_the_talk(share, writing):
    activity = Activity(np.ones(1000), drawn_talk(1000, 0.4, seed=1), share, writing)
    visitors = [number for tick in range(100) for number in activity.active(1, tick, float)]
    assert np.mean([activity.write_chance(f"a{number}") for number in visitors]) == pytest.approx(writing, abs=0.02)


def test_lurkers_read_but_do_not_write_and_each_seed_has_its_own(debate, play):
    run = play(debate, {"forum.lurkers": 0.5, "seeds": [1, 2]})
    first, second = (set(run["comments"].filter(seed=seed)["author_id"]) for seed in (1, 2))
    assert run["exposures"].filter(seed=1)["agent_id"].n_unique() > 85
    assert 35 < len(first) <= 46
    assert len(first & second) < 30
    assert value(run, "silent_share", "clean") == pytest.approx(1 - (len(first) + len(second)) / 180)


def test_a_column_says_who_writes(topical, play, tmp_path):
    table = tmp_path / "people.csv"
    table.write_text("age,often\n" + "30,0\n30,1\n30,4\n" * 20, "utf-8")
    population = {"table": str(table), "persona": "You are {{ age }}.", "activity": "often"}
    comments = play(topical, {"forum.ticks": 60, "forum.activity": 0.2}, population=population)["comments"]
    never, seldom, often = np.bincount([int(author[1:]) % 3 for author in comments["author_id"]])
    assert never <= 1
    assert 2.5 < often / seldom < 6
    table.write_text("age,often\n30,-9\n", "utf-8")
    with pytest.raises(InputError, match="line 2: often is -9"):
        play(topical, population=population)


def test_disagreement_draws_replies_unless_it_is_turned_off(debate, play):
    def gap(factor):
        comments = play(debate, {"forum.disagreement": factor})["comments"]
        pairs = comments.join(comments.select(parent_id="comment_id", other="side"), on="parent_id")
        return (pairs["side"] - pairs["other"]).abs().mean()

    assert gap(30) > gap(1) + 8


def test_removal_silences_and_drives_out_only_as_far_as_it_is_assumed_to(debate, play):
    run = play(debate, {"forum.experience": {"removal": -0.8, "leaving": 0.3}}, arms=REMOVAL)
    left = run["actions"].filter(action="leave").select("arm", "agent_id", left_at="tick")
    assert value(run, "left_share", "moderated") == pytest.approx(len(left) / 90)
    assert len(left) > 10
    assert run["exposures"].join(left, on=["arm", "agent_id"]).filter(pl.col("tick") >= pl.col("left_at")).is_empty()
    assert value(run, "comments", "moderated") < value(run, "comments", "control") / 2

    run = play(debate, {"forum.experience.removal": 0, "forum.ticks": 10}, arms=REMOVAL)
    assert value(run, "diff_comments", "moderated") == value(run, "diff_left_share", "moderated") == 0


@pytest.mark.parametrize(
    ("event", "steps"),
    [
        ("reply", []),
        ("low_score", [{"first_vote": {"value": -1, "share": 1}}]),
        ("note", [{"note": {"text": "Be kind.", "rule": {"origin": "agent"}}}]),
        ("counter_speech", [{"bots": {"kind": "troll", "accounts": 3}}]),
    ],
)
def test_an_author_learns_of_each_event(debate, play, event, steps):
    harmless = dict.fromkeys(("removal", "note", "counter_speech"), 0)
    keys = {"forum.ticks": 8, "forum.experience": harmless | {event: -1, "leaving": 1}}
    assert value(play(debate, keys, arms={"treated": steps}), "left_share", "treated") > 0.05


def test_an_effect_that_no_rule_can_produce_is_not_estimated(topical, play):
    arms = {"hidden": [{"lots": "agent", "hide_scores": True}]}
    run = play(topical, arms=arms)
    assert not run["metrics"]["metric"].str.starts_with("effect_").any()
    assert any("no way to change" in note for note in run.info["notes"])
    assert "effect_comments" in play(topical, {"forum.social_influence": 1}, arms=arms)["metrics"]["metric"]


def test_the_field_figures_of_a_group_that_was_worked_by_hand():
    before = [0.0, 50, 50, 100]
    opinions = pl.DataFrame({"person": range(4), "issue": "cars", "before": before, "after": [25.0, 50, 50, 75]})
    rows = {"person": [0, 1, 1, 0], "comment": range(4), "parent": [None, 0, 1, None], "score": [0, 2, 1, 1]}
    found = figures(opinions, pl.DataFrame(rows | {"issue": "cars"}))
    assert found == {"silent": 0.5, "gini": 0.5, "answered_gap": 0, "low_near": 0, "low_far": 0.5, "spread": 0.5}
