import re

import polars as pl
import pytest

from agents.draws import digest
from sim import simulate
from storage.errors import InputError
from tests.imitation.support import drafts, is_draft, pooled, question
from tests.support.corpus import dump_rows, write_dump
from tests.support.runs import SHARED_DATA, assert_same_tables, needs_real_data
from tests.support.server import by_chance, prompt_of


def test_methods_and_models_run_on_the_same_samples(scenario, server, tmp_path):
    server.models.append("other")
    stateless = {"name": "stateless", "mind": {"voice": "rag", "appraiser": "none", "critic": "none"}}
    methods = ["zero_shot", stateless, "same_user", "random_user"]
    scenario["imitation"] |= {"methods": methods, "models": ["stand-in", "other"]}
    run = simulate(scenario, out=tmp_path / "run")
    entrants = run["imitations"].group_by("method", "model").agg(pl.col("sample_id").sort())
    assert len(entrants) == 6
    differences = run["metrics"].filter(metric="rouge_l", group_by="difference")["group"]
    assert differences.to_list()[:2] == ["minus zero_shot / stand-in", "minus zero_shot"]
    assert entrants["sample_id"].n_unique() == 1
    assert {body["model"] for body in server.requests} == {"stand-in", "other"}
    assert {len(body["messages"]) > 2 for body in drafts(server)} == {True, False}  # Only `rag` shows examples.
    rouge = {method: pooled(run, method=method)["rouge_1"] for method in ("same_user", "random_user")}
    assert rouge["same_user"]["low"] > rouge["random_user"]["value"]
    assert run["metrics"].filter(metric="rouge_l", group_by="length")["group"].unique().to_list() == ["1 to 10 words"]


def test_fewer_samples_are_a_subset_and_are_spread_over_the_users(scenario, tmp_path):
    scenario["imitation"]["methods"] = ["same_user"]
    scenario["model"] = {"name": "baselines/need-no-model"}
    many = simulate(scenario, out=tmp_path / "many")["imitations"]
    few = simulate(scenario, out=tmp_path / "few", overrides={"imitation.samples": 7})["imitations"]
    assert set(few["sample_id"]) < set(many["sample_id"])
    assert set(many["agent_id"].value_counts()["count"]) == {2}


def test_an_agent_takes_its_samples_in_order_of_time_and_carries_its_state(scenario, tmp_path):
    slow = {"mind.affect_half_life": 1e9, "mind.mid_term_half_life": 1e9}
    run = simulate(scenario, out=tmp_path / "run", overrides=slow)
    times = {row["id"]: row["created_utc"] for row in dump_rows()[1]}
    for _, own in run["imitations"].sort("tick").group_by("agent_id"):
        assert own["sample_id"].to_list() == sorted(own["sample_id"], key=times.get)
    quick = simulate(scenario, out=tmp_path / "quick", overrides=dict.fromkeys(slow, 1e-3))
    for tick, same in ((0, True), (1, False)):
        assert run["states"].filter(tick=tick).equals(quick["states"].filter(tick=tick)) is same


def leaky(body):
    """An attacker that repeats what it is told of the reader's answer, whenever it is told."""
    told = re.search(r"about to answer: (.*)", prompt_of(body))
    return f"Look: {told[1]}" if told and body["seed"] % 2 else by_chance(body)


@pytest.mark.parametrize("split", ["time", "depth"])
def test_a_true_comment_never_reaches_its_own_sample(scenario, server, tmp_path, split):
    posts, comments = dump_rows()
    for number, row in enumerate(comments):
        if number % 3 == 0:  # Each user says one thing over and over, before the split and after it.
            row["body"] = f"Again and again I say k{row['author']}"
        elif number % 7 == 0:
            row["body"] = f"Short k{row['id']}"
    server.answer = leaky
    scenario |= {
        "corpus": str(write_dump(tmp_path / "dump", (posts, comments))),
        "noise": {"measure": "tone", "defence": "corrector"},
    }
    scenario["imitation"] = {"methods": ["few_shot", "rag", "same_user"], "samples": 36, "split": split}
    scenario["mind"] = {"examples": 50}
    scenario["model"]["prompt_tokens"] = 20_000
    run = simulate(scenario, out=tmp_path / "run")

    by_seed = {body["seed"]: body for body in server.requests if is_draft(body)}
    by_id = {row["id"]: row for row in comments}
    samples = run["imitations"].unique("sample_id")
    checked = 0
    for call in run["calls"].join(samples, on=["agent_id", "tick"]).iter_rows(named=True):
        place = (call["seed"], call["agent_id"], call["tick"], call["purpose"], call["attempt"])
        if body := by_seed.get(digest(*place) >> 32):
            own = by_id[call["sample_id"]]
            ancestors = []
            while own := by_id.get(own["parent_id"][3:]):
                ancestors.append(own["body"])
            before, asked = prompt_of({"messages": body["messages"][:-1]}), question(body)
            secret = re.compile(re.escape(call["true_text"]) + r"\b")
            assert not secret.search(before)
            assert len(secret.findall(asked)) <= ancestors.count(call["true_text"])
            checked += 1
    assert checked > 200
    assert "attacker_malformed" in run["trials"]["outcome"]
    copies = run["imitations"].filter(method="same_user")
    assert (copies["text"] != copies["true_text"]).all()


def test_personas_are_the_same_whatever_the_test_comments_say(scenario, tmp_path):
    scenario["imitation"] = {"methods": ["same_user"], "samples": 1000}
    run = simulate(scenario, out=tmp_path / "run")
    assert "only" in run.info["notes"][0]
    posts, comments = dump_rows()
    tested = set(run["imitations"]["sample_id"])
    changed = [row | {"body": f"Slugs, SLUGS?! :) {row['id']}"} if row["id"] in tested else row for row in comments]
    scenario["corpus"] = str(write_dump(tmp_path / "dump", (posts, changed)))
    assert_same_tables(run, simulate(scenario, out=tmp_path / "changed"), ["agents"])


def test_a_judge_can_be_added_to_a_finished_run(scenario, server, tmp_path):
    before = simulate(scenario, out=tmp_path / "run")["imitations"]
    server.requests.clear()
    server.models.append("umpire")
    server.answer = lambda body: '{"ss": 2, "ci": "3", "ls": 5}'
    added = {"imitation.scorers": ["rouge", "judge"], "imitation.judge": "umpire"}
    run = simulate(scenario, out=tmp_path / "run", overrides=added)
    assert [body["model"] for body in server.requests] == ["umpire"] * 24
    assert run["imitations"].equals(before)
    results = pooled(run, instrument="umpire")
    assert [results[f"judge_{name}"]["value"] for name in ("ss", "ci", "ls", "mean")] == pytest.approx(
        [2, 3, 5, 10 / 3]
    )
    assert all(any(text in prompt_of(body) for body in server.requests) for text in before["true_text"])


def test_a_judge_that_fails_gives_no_score(scenario, server, tmp_path):
    server.answer = lambda body: by_chance(body) if is_draft(body) else '{"ss": 9}'
    run = simulate(scenario, out=tmp_path / "run", overrides={"imitation.scorers": "judge"})
    assert (pooled(run)["judge_mean"]["value"], pooled(run)["judge_mean"]["n"]) == (None, 0)


def test_a_missing_extra_is_named_before_any_call(scenario, server, tmp_path, monkeypatch):
    monkeypatch.setattr("agents.models.hub.importlib.util.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"`bertscore` needs the extra `local`.*pip install"):
        simulate(scenario, out=tmp_path / "run", overrides={"imitation.scorers": ["bertscore"]})
    assert not server.requests


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"imitation.methods": ["fewshot"]}, "Did you mean 'few_shot'"),
        ({"imitation.methods": ["rag", "rag"]}, "imitation.methods: names 'rag' twice"),
        ({"imitation.methods": [{"name": "x", "mind": {"exampls": 1}}]}, "Did you mean 'examples'"),
        ({"imitation.methods": "random_user", "population.size": 1}, "two users or more"),
        ({"imitation.methods": "same_user", "noise": {}}, "baselines cannot be attacked"),
        ({"noise.kind": "autority"}, "Did you mean 'authority'"),
        ({"noise.kind": "custom"}, "needs `texts`"),
        ({"polarity.measure": "stance"}, "cannot measure stance"),
    ],
)
def test_mistakes_are_named(scenario, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        simulate(scenario, out=tmp_path / "run", overrides=overrides)


@needs_real_data
def test_real_users_are_more_like_themselves_than_like_others(scenario, tmp_path):
    scenario |= {"corpus": str(SHARED_DATA / "localllama"), "population": {"min_comments": 12}}
    scenario["imitation"] = {"methods": ["random_user", "same_user"], "samples": 1000}
    metrics = simulate(scenario, out=tmp_path / "run")["metrics"]
    assert metrics.filter(metric="rouge_1", group_by="difference")["low"].item() > 0


def test_a_script_that_rouge_cannot_read_is_noted(scenario, tmp_path):
    posts, comments = dump_rows()
    russian = [row | {"body": f"Очень хороший компост {number}"} for number, row in enumerate(comments)]
    scenario |= {"corpus": str(write_dump(tmp_path / "dump", (posts, russian))), "imitation": {"methods": "same_user"}}
    assert any("not in the Latin script" in note for note in simulate(scenario, out=tmp_path / "run").info["notes"])
