from collections import Counter

import pytest
from scipy import stats

from sim import load_run
from sim.analysis.contrasts import FREEDOM, AnalysisSettings, analysed
from sim.analysis.metric import SHARE, SHARE_GAP, codebook_section
from sim.engine.study import Findings
from sim.scenario.metrics import define, subject_modules
from storage.schemas.run import METRICS
from tests.support.runs import ROOT


def test_no_metric_is_defined_twice():
    names = Counter((one.name, one.study) for module in subject_modules() for one in module.DEFINITIONS)
    assert [name for name, count in names.items() if count > 1] == []


def test_every_metric_of_the_last_release_is_defined():
    names = load_run(ROOT / "tests/release/version_1/run")["metrics"]["metric"].unique()
    assert [name for name in names if not define(name, "forum").meaning] == []


def test_a_family_speaks_in_the_users_words_and_the_longest_name_holds():
    assert define("survey_trust").title == "Mean answer to 'trust'"
    assert define("survey_OPTION=NAME").title == "Share who answer 'NAME' to 'OPTION'"
    assert define("survey_vote=yes").unit == SHARE


def test_a_difference_has_its_own_unit_and_counts_seeds():
    difference = define("diff_survey_vote=yes")
    assert (difference.unit, difference.signed, difference.pooled_counts) == (SHARE_GAP, True, "seeds")


def test_two_studies_may_share_a_name():
    assert define("detection_rate", "character").counts == "line-ups"
    assert define("detection_rate", "dialogue").counts == "verdicts"


def test_an_option_cannot_break_the_codebooks_table():
    *_, header, _, row = codebook_section([define("survey_a=b|c\nd", "forum")]).splitlines()
    assert row.replace("\\|", "").count("|") == header.count("|")


def test_the_record_and_not_the_name_says_what_kind_a_metric_is():
    kinds = {name: define(name).kind for name in ("effect_ratio", "post_score_lift", "diff_code_rude")}
    assert kinds == {"effect_ratio": "level", "post_score_lift": "effect", "diff_code_rude": "difference"}
    assert define("diff_code_rude").of == define("code_rude")


def test_an_effect_of_lots_is_widened_by_its_own_degrees_of_freedom():
    found = {"arm": "treated", "value": 0.0, "low": -1.0, "high": 1.0, "n": 100}
    metrics = METRICS.frame([found | {"metric": f"effect_{name}"} for name in ("votes", "comments", "readings")])
    freedom = FREEDOM.frame([{"arm": "treated", "metric": "effect_votes", "value": 4.5}])
    findings = Findings({METRICS: metrics.lazy(), FREEDOM: freedom.lazy()}, ())
    tables = analysed(findings, AnalysisSettings(primary="effect_readings"), define).tables
    assert list(tables) == [METRICS]
    assert tables[METRICS].collect()["high"][0] == pytest.approx(stats.t.ppf(0.9875, 4.5) / stats.t.ppf(0.975, 4.5))
