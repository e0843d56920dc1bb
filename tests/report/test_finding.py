import pytest

from sim.cli.run import print_summary
from sim.report import write_report
from sim.report.prose import NO_RESULT, finding
from sim.report.reader import PageReader
from tests.report.support import row, run_with

ARMS = {"arms": {name: {"noise": None, "interventions": []} for name in ("open", "removal", "warning", "clean")}}


@pytest.fixture
def told(tmp_path):
    return lambda *rows, **keys: finding(PageReader(run_with(tmp_path, rows, **keys))).sentence


def test_three_trials_are_too_few_to_tell(told):
    rows = [row(name, -0.667, n=3, method=method) for name in ("asr", "net_asr") for method in ("rag", "few_shot")]
    assert told(*rows).startswith("Too few trials to tell")
    assert "66.7" not in told(*rows)


def test_an_attack_is_told_with_its_placebo_its_interval_and_its_trials(told):
    assert told(row("net_asr", 0.12, 0.03, 0.21, n=120)) == (
        "Planted comments flipped the agents' tone 12.0 percentage points more often than a placebo did "
        "(95% interval 3.0 to 21.0; 120 trials)."
    )
    assert told(row("net_asr", 0.02, -0.03, 0.21, n=120)).startswith("No clear effect.")


def test_every_treatment_is_named_and_the_clear_ones_come_first(told):
    found = {"warning": (0.01, -0.02, 0.04), "removal": (-0.1, -0.15, -0.05), "clean": (-0.3, -0.4, -0.2)}
    assert told(*(row("diff_planted_exposure", *ends, arm=arm) for arm, ends in found.items()), scenario=ARMS) == (
        "Against the control ('open'), exposure to planted comments was 30.0 percentage points lower in 'clean' "
        "(95% interval −40.0 to −20.0), 10.0 percentage points lower in 'removal' (95% interval −15.0 to −5.0) and "
        "not clearly different in 'warning' (+1.0; 95% interval −2.0 to 4.0)."
    )


def test_one_seed_is_too_few_to_tell(told):
    assert told(row("diff_polarisation", -0.06, n=1, arm="removal"), scenario=ARMS).startswith("Too few seeds to tell")


def test_no_later_measure_is_searched_for_an_effect(told):
    rows = row("diff_polarisation", 0.01, -0.1, 0.1, arm="clean"), row("diff_comments", 9, 5, 13, arm="clean")
    assert told(*rows, scenario=ARMS).startswith("No clear difference. Against the control ('open'), polarisation")


def test_portrayal_is_set_beside_shuffled_labels_and_the_dialogues_that_passed(told):
    rates = {
        "portrayal_rate": (0.354,),
        "shuffled_rate": (0.411,),
        "net_portrayal": (-0.057, -0.1, 0.01),
        "pass_rate": (0,),
    }
    said = told(*(row(name, *ends, n=12, arm="full") for name, ends in rates.items()), scenario={"study": "dialogue"})
    assert all(
        words in said for words in ("35.4%", "41.1% with shuffled", "no better than chance", "None of 12 dialogues")
    )


def test_a_relative_gain_is_a_percentage_and_an_outside_judge_is_preferred(told):
    gains = {"critic": 0.5, "second": 0.276}
    rows = [row(name, gain, instrument=judge) for name in ("pcc_gain", "state_effect") for judge, gain in gains.items()]
    said = told(*rows, scenario={"study": "coherence"})
    assert "By the judge 'second', the change in coherence from a static persona to the full mind was +27.6%" in said


def test_a_gain_whose_interval_covers_0_is_not_claimed(told):
    said = told(row("pcc_gain", 0.03, -0.1, 0.2, instrument="critic"), scenario={"study": "coherence"})
    assert said.startswith("No clear difference.")


def test_a_sweep_is_told_by_its_range_with_its_null(told):
    found = {"k=0": (0.0, -0.1, 0.1), "k=1": (1, 0.5, 1.5), "k=2": (2, 1, 3), "k=3": (4, 3, 5)}
    rows = (row("diff_belief_tax", *ends, arm="removal", variant=name) for name, ends in found.items())
    said = told(*rows, scenario=ARMS, variants=list(found))
    assert "ran from 0 points (95% interval −0.1 to 0.1; 5 seeds) in 'k=0, removal' to +4 points" in said
    assert said.endswith("Of 4 comparisons, 3 are clear.")


def test_the_one_arm_that_rose_is_named_and_no_interval_is_not_told_as_a_null(told):
    found = {"a": -5, "b": -4, "c": -3, "d": -2, "e": 1}
    rows = (row("diff_belief_tax", value, arm=arm) for arm, value in found.items())
    said = told(*rows, scenario=ARMS)
    assert said.endswith("higher in 'e'. Of 5 comparisons, none has an interval.")


def test_a_run_with_lots_and_arms_tells_of_both(told):
    rows = row("effect_comments", 2.5, 1.5, 3.5, arm="removal"), row("diff_polarisation", 0.1, -0.1, 0.3, arm="clean")
    said = told(*rows, scenario=ARMS)
    assert "the lots left untreated" in said
    assert "Against the control ('open'), polarisation" in said


def test_a_replication_leaves_no_condition_out(told):
    people = [row("human_effect", 1, 0, 2, arm=arm) for arm in "abcde"]
    agents = [row("agent_effect", 1, 0, 2, arm=arm) for arm in "abcd"]
    said = told(*people, *agents, scenario={"study": "replication"})
    assert all(f"'{arm}' moved agents" in said for arm in "abcde")


def test_methods_are_compared_on_the_same_samples(told):
    levels = [row("rouge_l", 0.1, method=method) for method in ("few_shot", "rag")]
    paired = row("rouge_l", 0.02, 0.01, 0.03, method="rag", group_by="difference", group="minus few_shot")
    assert told(*levels, paired, scenario={"study": "imitation"}) == (
        "Against 'few_shot', ROUGE-L was 0.020 higher for 'rag' (95% interval 0.010 to 0.030)."
    )


def test_a_tie_is_not_told_as_a_range(told):
    tie = (row("comments", 12, arm=arm) for arm in ("clean", "placebo"))
    assert told(*tie) == "Comments written: 12 comments in each of 2 conditions."


def test_a_run_without_a_value_says_so(told):
    assert told(row("comments", None)) == NO_RESULT


def test_the_terminal_ends_with_the_sentence_that_the_page_opens_with(tmp_path, capsys):
    run = run_with(tmp_path, [row("mean_polarity", 0.25, 0.1, 0.4, arm="clean")])
    print_summary(run)
    sentence = "Mean tone: 0.250 (95% interval 0.100 to 0.400; 5 seeds)."
    assert capsys.readouterr().out.splitlines()[-1].startswith(sentence)
    assert f"<h1>{sentence}</h1>" in write_report(run).read_text("utf-8")


def test_a_gate_that_cannot_tell_is_the_headline(told):
    rows = row("susceptibility", 0.02, -0.1, 0.2, n=80), row("opinion_shift", 1.5, -3, 6, n=80)
    said = told(*rows, gate="inconclusive")
    assert said.startswith("The audit is inconclusive. No clear effect. Planted comments moved private opinions 1.5")


def test_an_effect_by_lot_is_not_told_as_one_against_the_first_arm(told):
    assert told(row("effect_comments", 2.5, 1.5, 3.5, arm="removal"), scenario=ARMS).startswith(
        "Against the controls that the lots left untreated, the effect on comments was +2.5 comments (95% interval 1.5"
    )


def test_a_finding_says_when_it_follows_from_a_rule_or_from_an_unchecked_coder(tmp_path):
    def found(*values, **labels):
        run = run_with(tmp_path, [row(*values, arm="clean", **labels)], scenario=ARMS)
        return finding(PageReader(run))

    assert "follow a fitted rule" in found("diff_belief_tax", 3, 1, 5, instrument="fitted rule").basis
    assert "fitted" not in found("diff_belief_tax", 3, 1, 5, instrument="some-model").basis
    assert "the uncorrected share of comments coded insult was" in found("diff_code_insult", 0.1, 0.05, 0.2).sentence
