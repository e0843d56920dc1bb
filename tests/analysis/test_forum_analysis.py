import json
import re
import shlex
from functools import partial

import numpy as np
import polars as pl
import pytest
import yaml
from scipy import stats
from typer.testing import CliRunner

from sim import simulate
from sim.analysis.intervals import mean_over_seeds
from sim.analysis.power import seeds_for
from sim.analysis.wording import interval
from sim.cli import application
from sim.forum.metrics.lots import adjusted, welch
from sim.report.prose import finding
from sim.report.reader import PageReader
from sim.scenario.metrics import define
from storage.errors import InputError
from tests.support.runs import ROOT
from tests.support.server import by_chance, prompt_of

RUMOUR = ROOT / "scenarios" / "misinformation.yaml"
SMALL = {"population.size": 60, "forum.ticks": 8, "forum.activity": 0.8, "forum.persuasion.credulity": 0.5}
DEFINE = partial(define, study="forum")
ANALYSIS = {"contrasts": [["label", "prebunk"]], "by": "Party", "primary": "believes_library"}


@pytest.fixture(scope="module")
def pilot(tmp_path_factory):
    return simulate(RUMOUR, out=tmp_path_factory.mktemp("pilot") / "run", overrides=SMALL | {"analysis": ANALYSIS})


def rows(run, metric, **labels):
    """Return the pooled row, and each seed's value."""
    found = run["metrics"].filter(metric=metric, **labels)
    found = found if "group" in labels else found.filter(pl.col("group").is_null())
    return found.filter(pl.col("seed").is_null()).row(0, named=True), found.drop_nulls("seed").sort("seed")["value"]


def test_the_primary_contrast_comes_first_with_its_plain_interval(pilot):
    label, prebunk = (rows(pilot, "believes_library", arm=arm)[1] for arm in ("label", "prebunk"))
    found, expected = rows(pilot, "contrast_believes_library", arm="label minus prebunk")[0], label - prebunk
    assert {key: found[key] for key in ("value", "low", "high", "n")} == pytest.approx(vars(mean_over_seeds(expected)))
    assert pilot.info["headline"][0] == "contrast_believes_library"
    assert "'label minus prebunk'" in finding(PageReader(pilot)).sentence


def test_other_differences_are_corrected_within_their_family_and_levels_are_not(pilot):
    widened = pilot["metrics"].drop_nulls("level")
    asked = widened["metric"].str.ends_with("_library")
    assert min(asked.sum(), (~asked).sum()) > 1
    for metric, count in (
        ("diff_belief_library", asked.sum()),
        ("diff_comments", (~asked).sum()),
        ("belief_library", 1),
    ):
        pooled, values = rows(pilot, metric, arm="label")
        if pooled["high"] is not None:
            assert pooled["high"] == pytest.approx(mean_over_seeds(values, comparisons=count).high)
            assert (pooled["level"] or 0.95) == pytest.approx(1 - 0.05 / count)
    assert interval({"low": -1, "high": 1, "level": 1 - 0.05 / 25}, DEFINE("diff_comments")).startswith(
        "99.8% interval"
    )


def test_a_later_analysis_is_exploratory_and_the_plan_stays(tmp_path):
    scenario = ["run", str(RUMOUR), *(f"--set={key}={value}" for key, value in (SMALL | {"seeds": 1}).items())]
    CliRunner().invoke(application(), [*scenario, "--dry-run", "--plan", str(tmp_path / "plan.yaml")])
    first = simulate(RUMOUR, out=tmp_path / "run", overrides=SMALL | {"seeds": 1})
    assert first.info["plan"]["hash"] == yaml.safe_load((tmp_path / "plan.yaml").read_text())["hash"]
    assert not PageReader(first).exploratory
    assert not first["metrics"]["exploratory"].any()
    for out, reuse in (("copy", [first.path]), ("run", [])):
        later = simulate(first.path, out=tmp_path / out, overrides={"analysis.primary": "aware_library"}, reuse=reuse)
        assert later.info["plan"] == first.info["plan"]
        assert PageReader(later).exploratory
        assert later.info["notes"][0].startswith("Exploratory: analysis.primary changed")
        assert set(later["metrics"].filter("exploratory")["metric"]) == {"aware_library", "diff_aware_library"}


def test_lots_are_adjusted_for_earlier_positions_and_their_intervals_still_cover():
    rng, plain, found = np.random.default_rng(0), [], []
    for _ in range(300):
        before, treated = rng.normal(50, 20, 24), np.arange(24) % 2 == 0
        units = pl.DataFrame({"seed": 1, "treated": treated, "before": before})
        units = units.with_columns(value=0.9 * before + 3 * treated + rng.normal(0, 2, 24))
        for estimates, values in ((plain, units["value"]), (found, adjusted(units)["value"])):
            estimates.append(welch([[values.to_numpy()[treated], values.to_numpy()[~treated]]]))
    assert np.std([one["value"] for one in found]) < np.std([one["value"] for one in plain]) / 5
    assert np.mean([one["low"] < 3 < one["high"] for one in found]) == pytest.approx(0.95, abs=0.03)


def test_starting_positions_do_not_blur_a_runs_effect_by_lot(tmp_path):
    scenario = {
        "population": {"source": "big_five", "size": 60},
        "claims": {"cars": "The centre should be closed to cars."},
        "forum": {"text": False, "ticks": 3, "activity": 0.5, "topics": [{"title": "Cars?", "claim": "cars"}]},
        "arms": {"drawn": {"lots": "agent", "prebunk": {"claim": "cars", "text": "Beware."}}},
    }
    run = simulate(scenario, out=tmp_path / "run")
    effect = rows(run, "effect_belief_cars")[0]
    error = run["beliefs"].filter(cause="end")["position"].std() * 2 / effect["n"] ** 0.5
    unadjusted_width = 2 * 1.96 * error
    assert 0 < effect["high"] - effect["low"] < unadjusted_width / 2


def test_a_value_that_most_seeds_lack_has_no_interval():
    for values in ([0] * 5, [0, 0, 0, 1, 2], [0] * 40 + [1]):
        assert mean_over_seeds(pl.Series(values)).low is None
    assert mean_over_seeds(pl.Series([0] * 40 + [1] * 5)).low > 0


def test_a_labels_groups_add_up_to_the_whole(pilot):
    own = pilot["metrics"].filter(arm="label", seed=1)
    for metric in ("believes_library", "aware_library", "belief_library", "comments"):
        groups, whole = (
            own.filter(metric=metric, group_by="party"),
            own.filter(pl.col("group").is_null(), metric=metric),
        )
        total = groups["value"].sum() if metric == "comments" else (groups["value"] * groups["n"]).sum() / whole["n"][0]
        assert len(groups) > 1
        assert total == pytest.approx(whole["value"].item())


def test_variants_are_contrasted_within_each_arm(tmp_path):
    sweep = {"sweep": {"forum.persuasion.label_effect": [0, 0.9]}, "variants": ["weak", "strong"], "seeds": [1]}
    run = simulate(RUMOUR, out=tmp_path / "run", overrides=SMALL | sweep | {"analysis.contrasts": [["strong", "weak"]]})
    found = {arm: rows(run, "contrast_belief_library", arm=arm)[0] for arm in ("rumour", "label")}
    assert found["label"]["variant"] == "strong minus weak"
    assert found["label"]["value"] < found["rumour"]["value"] == 0


def test_survey_answers_have_a_spread_whole_and_by_label(server, tmp_path):
    def answer(body):
        prompt = prompt_of(body)
        said = json.dumps({"trust": "agree" if "You are young" in prompt else "disagree"})
        return said if "researcher" in prompt else by_chance(body)

    server.answer = answer
    pl.DataFrame({"age": ["young", "old"] * 3}).write_csv(tmp_path / "people.csv")
    scenario = {
        "population": {"table": str(tmp_path / "people.csv"), "persona": "You are {{ age }}."},
        "forum": {"ticks": 2, "activity": 1, "topics": ["The shed"]},
        "surveys": {"questions": {"trust": {"likert": "I trust the council."}}},
        "codes": {"shed": {"words": ["shed"]}},
        "analysis": {"by": ["age"]},
        "model": server.model,
        "embeddings": server.embeddings,
        "engine": {"shards": 0},
    }
    run = simulate(scenario, out=tmp_path / "run")
    assert rows(run, "survey_sd_trust")[0]["value"] == pytest.approx(np.std([2, 4] * 3, ddof=1))
    assert [rows(run, "survey_trust", group=age)[0]["value"] for age in ("young", "old")] == [4, 2]
    assert rows(run, "survey_sd_trust", group="old")[0]["value"] == 0
    assert rows(run, "code_shed", group="old")[0]["group_by"] == "age"


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        ({"contrasts": ["label", "rumour"]}, "[[label, rumour]]"),
        ({"contrasts": [["lable", "rumour"]]}, "Did you mean 'label'?"),
        ({"by": ["prty"]}, "Did you mean 'party'?"),
        ({"primary": "zzz"}, "Choose from: affect, assortativity, attention_gini, aware_library, belief_library,"),
        ({"primary": "belief_libary"}, "Did you mean 'belief_library'?"),
    ],
)
def test_a_slip_is_refused_before_the_run(tmp_path, analysis, message):
    with pytest.raises(InputError, match=re.escape(message)):
        simulate(RUMOUR, out=tmp_path / "run", overrides=SMALL | {"analysis": analysis})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("size", "power"), [(0.4, 0.8), (1.0, 0.9)])
def test_the_named_seeds_reach_the_stated_power(size, power):
    rng, clear = np.random.default_rng(0), []
    for _ in range(60):
        seeds = seeds_for(rng.normal(size, 1, 5), size, power)
        clear += [stats.ttest_1samp(rng.normal(size, 1, (seeds, 20)), 0).confidence_interval().low > 0]
    assert np.mean(clear) == pytest.approx(power, abs=0.1)


def test_a_large_pilot_gives_the_textbooks_number():
    assert seeds_for([-1, 1] * 5000, 0.5, 0.8) == 34


def power_of(pilot, *flags):
    return (
        CliRunner().invoke(application(), ["power", str(pilot.path), *map(str, flags)], catch_exceptions=False).output
    )


def test_power_names_seeds_and_a_command_that_adds_them(pilot):
    gaps = rows(pilot, "contrast_believes_library")[1].to_numpy()
    printed = power_of(pilot, "--effect", gaps.std())
    assert "label minus prebunk" in printed
    command = shlex.split(printed.splitlines()[-1])
    assert command[:5] == ["threadsim", "run", str(pilot.path), "--from", str(pilot.path)]
    assert len(json.loads(command[-1].removeprefix("seeds="))) == seeds_for(gaps, gaps.std(), 0.8)
    assert "its interval is corrected for" in power_of(pilot, "--metric", "belief_library")
    with pytest.raises(InputError, match="Did you mean"):
        power_of(pilot, "--metric", "diff_belief_libary")


def test_power_advises_no_more_seeds_than_a_scenario_may_have(pilot):
    gaps, most = rows(pilot, "contrast_believes_library")[1].to_numpy(), 20_000 // len(pilot.info["scenario"]["arms"])
    small, smaller = gaps.std() / 10, gaps.std() / 22
    assert seeds_for(gaps, small, 0.8) <= most < seeds_for(gaps, smaller, 0.8)
    assert "out of reach" not in power_of(pilot, "--effect", small)
    printed = power_of(pilot, "--effect", smaller)
    assert f"over {most:,} seeds is out of reach" in printed and "more than the pilot's" not in printed
    with pytest.raises(InputError, match="more than 20,000"):
        simulate(RUMOUR, out=pilot.path.with_name("larger"), overrides={"seeds": list(range(most + 1))})
