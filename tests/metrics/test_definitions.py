from collections import Counter

from sim import load_run
from sim.analysis.metric import SHARE, SHARE_GAP
from sim.scenario.metrics import define, metrics_codebook, subject_modules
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
    assert (difference.unit, difference.effect, difference.pooled_counts) == (SHARE_GAP, True, "seeds")


def test_two_studies_may_share_a_name():
    assert define("detection_rate", "character").counts == "line-ups"
    assert define("detection_rate", "dialogue").counts == "verdicts"


def test_an_option_cannot_break_the_codebooks_table():
    *_, header, _, row = metrics_codebook(["survey_a=b|c\nd"], "forum").splitlines()
    assert row.replace("\\|", "").count("|") == header.count("|")
