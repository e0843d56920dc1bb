import json
import re

import numpy as np
import polars as pl
import pytest

from sim import simulate
from sim.report.prose import finding
from sim.report.reader import PageReader
from sim.scenario.metrics import define
from sim.studies.replication.metrics import agreement, effect, gains_over_controls, ratio
from storage.errors import InputError
from tests.support.runs import ROOT, SHARED_DATA, needs_real_data
from tests.support.server import prompt_of

SHIPPED = ROOT / "scenarios" / "replication.yaml"
DATA = ROOT / "scenarios" / "data" / "replication"
PEOPLE = pl.read_csv(DATA / "participants.csv")
THREE_OPTIONS = {"replication__question": "Well?", "replication__options": list("abc"), "replication__scale": None}


@pytest.fixture
def replicate(server, tmp_path):
    def run(name="run", **changes):
        overrides = {key.replace("__", "."): value for key, value in changes.items()}
        served = {"model": server.model, "embeddings": server.embeddings, "engine.shards": 0}
        return simulate(SHIPPED, out=tmp_path / name, overrides=served | overrides)

    return run


def result(run, metric, **labels):
    rows = run["metrics"].filter(metric=metric, **labels)
    return (rows if "group" in labels else rows.filter(pl.col("group").is_null())).row(0, named=True)


def table(frame, tmp_path):
    frame.write_csv(tmp_path / "people.csv")
    return str(tmp_path / "people.csv")


def test_an_effect_that_is_built_into_the_model_is_recovered(server, replicate):
    leaflets = pl.read_csv(DATA / "messages.csv").filter(pl.col("message").str.contains("[12]"))["text"]

    def answer(body):
        prompt = prompt_of(body)
        gain = (30 if "village" in prompt else 10) * any(text in prompt for text in leaflets)
        return json.dumps({"position": str(40 + gain)})

    server.answer = answer
    run = replicate(population__size=None)
    villagers = (PEOPLE.filter(condition="leaflet")["area"] == "a village").mean()
    agents, people = (result(run, f"{who}_effect", arm="leaflet") for who in ("agent", "human"))
    assert agents["value"] == pytest.approx(10 + 20 * villagers)
    assert people["low"] < 10 < people["high"]
    assert result(run, "effect_ratio", arm="leaflet")["value"] == pytest.approx(agents["value"] / people["value"])
    assert result(run, "agent_effect", arm="story")["value"] == 0
    assert result(run, "agent_effect", arm="leaflet", group="a village")["value"] == 30
    assert result(run, "message_agreement")["value"] > 0
    assert result(run, "spread_ratio")["high"] < 1
    assert set(run["metrics"]["group_by"]) == {None, "area", "block", "message"}
    assert all(define(metric).meaning for metric in run["metrics"]["metric"])
    assert "'leaflet' moved agents by +" in finding(PageReader(run)).sentence


def test_a_model_that_answers_at_random_shows_no_effect(replicate):
    run = replicate(population__size=None)
    for arm in ("leaflet", "story"):
        found = result(run, "agent_effect", arm=arm)
        assert found["low"] < 0 < found["high"]


def test_no_prompt_depends_on_an_outcome(server, replicate, tmp_path):
    replicate()
    first, server.requests = sorted(map(prompt_of, server.requests)), []
    replicate("other", population__table=table(PEOPLE.with_columns(pl.col("support").reverse()), tmp_path))
    assert len(first) == 100
    assert sorted(map(prompt_of, server.requests)) == first


def test_worded_answers_and_a_text_for_the_control(server, replicate, tmp_path):
    words = pl.when(pl.col("support") > 50).then(pl.lit("Yes")).when(pl.col("support") > 25).then(pl.lit("no"))
    server.answer = lambda body: json.dumps({"answer": "no" if "Weather" in prompt_of(body) else "yes"})
    texts = {"control": "Weather", "leaflet": "Facts " * 2000, "story": "Weather again"}
    section = {"outcome": "support", "texts": texts, "question": "Well?", "options": ["no", "yes"], "scale": [0, 1]}
    run = replicate(population__table=table(PEOPLE.with_columns(support=words), tmp_path), replication=section)
    assert [result(run, "agent_effect", arm=arm)["value"] for arm in ("leaflet", "story")] == [1, 0]
    assert any(prompt_of(body).count("Facts") == 2000 for body in server.requests)
    assert any("without an outcome" in note for note in run.info["notes"])


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({}, {"population__persona": "You said {{ Support }}."}, "'Support' holds the outcome"),
        ({"copy": "support"}, {"population__persona": "You said {{ copy }}."}, "'copy' holds the outcome"),
        ({}, {"replication__control": "contrl"}, "Did you mean 'control'?"),
        ({}, {"replication__outcome": "suport"}, "Did you mean 'support'?"),
        ({}, {"replication__scale": [1, 7]}, "line 2: support is"),
        ({"support": pl.col("support") % 7 + 1}, {}, "runs from 1 to 7, so its scale is hardly 0 to 100"),
        (
            {"support": pl.col("support") % 2 + 1},
            THREE_OPTIONS,
            "no support is 3",
        ),
        ({"support": pl.lit(-9)}, {}, 'missing: {support: ["-9"]}'),
        ({}, {"replication__block": None}, "in replication.block"),
        ({"message": pl.col("message").replace("cars2", "car2")}, {}, "line 3: "),
        ({}, {"population__where": {"condition": "control"}}, "nothing to compare"),
    ],
)
def test_a_bad_experiment_is_refused_before_any_call(server, replicate, tmp_path, change, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        replicate(population__table=table(PEOPLE.with_columns(**change), tmp_path), **keys)
    assert not server.requests


def experiment(rng, truths, readers=16):
    cells = np.repeat(np.arange(len(truths)), readers)
    treated = pl.DataFrame({"arm": "read", "cell": cells, "value": rng.normal(truths[cells], 25)})
    controls = pl.DataFrame({"arm": "control", "cell": np.arange(400), "value": rng.normal(0, 25, 400)})
    people = pl.concat([treated, controls]).with_columns(block=pl.col("cell") % 2, family=0)
    return gains_over_controls(people.with_columns(weight=1.0), "control", ["block"])


def test_the_true_effects_reach_the_ceiling_and_the_intervals_cover():
    rng, found, covered = np.random.default_rng(1), [], []
    for _ in range(60):
        truths = rng.normal(25, 6, 100)
        people = experiment(rng, truths)
        oracle = pl.DataFrame({"family": 0, "cell": np.arange(100), "gain": truths, "weight": 1.0})
        found.append([one.value for one in agreement(people, oracle)])
        human = effect(people)
        agent = effect(pl.DataFrame({"gain": rng.normal(truths.mean() / 2, 10, 30), "weight": 1.0}))
        own, relative = human.estimate(), ratio(agent, human)
        covered.append([own.low < truths.mean() < own.high, relative.low < 0.5 < relative.high])
    reached, ceiling = np.mean(found, axis=0)
    assert reached == pytest.approx(ceiling, abs=0.07)
    assert np.mean(covered, axis=0).min() >= 0.88


def test_weights_undo_a_skewed_sample_and_the_interval_allows_for_them():
    rng, covered = np.random.default_rng(2), []
    treated = np.arange(600) < 300
    design = pl.DataFrame({"arm": np.where(treated, "read", "control"), "block": 0})
    for _ in range(100):
        rare = rng.random(600) < 0.1  # They stand for half of all people.
        people = design.with_columns(value=rng.normal((20 * treated + 10) * rare, 10), weight=np.where(rare, 9.0, 1))
        found = effect(gains_over_controls(people, "control", ["block"])).estimate()
        covered.append(found.low < 10 < found.high)
    assert 0.9 <= np.mean(covered) < 1


def test_weights_count_for_people_and_for_agents(server, replicate, tmp_path):
    server.answer = lambda body: json.dumps({"position": "70" if "village" in prompt_of(body) else "40"})
    people = PEOPLE.head(90).with_columns(w=pl.when(area="a village").then(5).otherwise(1))
    run = replicate(population__table=table(people, tmp_path), population__weight="w", population__size=None)
    answers = run["answers"].filter(arm="control").join(run["agents"], on="agent_id")
    assert len(run["agents"]) == 90
    for who, column in (("human", "human_value"), ("agent", "value")):
        expected = np.average(answers[column], weights=answers["weight"])
        assert result(run, f"{who}_mean", arm="control")["value"] == pytest.approx(expected)
        assert expected != pytest.approx(answers[column].mean())


def test_a_label_that_repeats_another_makes_an_agreement_no_surer():
    rng = np.random.default_rng(0)
    people = experiment(rng, rng.normal(0, 10, 8))
    agents = pl.DataFrame({"cell": np.arange(8), "gain": rng.normal(0, 10, 8), "weight": 1.0})

    def found(labels):
        named = pl.DataFrame({"label": labels, "family": labels})
        return agreement(*(f.drop("family", strict=False).join(named, how="cross") for f in (people, agents)))[0]

    once, twice = found(["party"]), found(["party", "vote"])
    assert (twice.low, twice.high) == pytest.approx((once.low, once.high))


@needs_real_data
def test_the_peoples_effects_are_those_of_the_real_experiment(replicate):
    folder = SHARED_DATA / "people"
    people = {"table": str(folder / "messages_readers.parquet"), "persona": "Party {{ party }}.", "size": 30}
    messages = {"messages": str(folder / "messages.parquet"), "message": "message_id"}
    run = replicate(population=people, replication={"outcome": "attitude_after", "block": "issue", **messages})
    by_people, by_models = (result(run, "human_effect", arm=arm) for arm in ("human", "AI"))
    assert [by_people[key] for key in ("value", "low", "high")] == pytest.approx([8.7, 7.0, 10.5], abs=0.25)
    assert by_models["value"] == pytest.approx(7.2, abs=0.1)
