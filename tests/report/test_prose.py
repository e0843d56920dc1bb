from sim import simulate
from sim.report.prose import finding, methods
from sim.report.results import Results
from storage.schemas.run import METRICS


def results(*rows):
    return Results(METRICS.frame(list(rows)), [rows[0]["metric"]])


def test_the_methods_name_the_arms_and_claim_no_trials_that_were_not_run(scenario, tmp_path):
    arms = {"open": [], "removal": [{"remove": {"origin": "noise"}}]}
    changes = {"arms": arms, "noise": {"trials": 0, "rate": 0.5}, "forum.ticks": 1}
    said = methods(simulate(scenario, out=tmp_path / "run", overrides=changes))
    assert "'persuasive' was aimed at 50% of the threads" in said
    assert "'open' and 'removal' (remove); the first is the control" in said
    assert "placebo" not in said


def test_a_tie_is_not_told_as_a_range():
    tie = results(*({"metric": "net_asr", "model": model, "value": 0.2} for model in ("alpha", "beta")))
    assert finding(tie) == "Net ASR was 0.200 in each of 2 conditions."


def test_a_contrast_begins_with_its_measure():
    contrast = results({"metric": "diff_polarisation", "arm": "removal", "value": -0.06})
    assert finding(contrast) == "Polarisation differed from the control by -0.060 (no interval) in the arm 'removal'."


def test_a_count_of_one_has_no_decimals_and_a_rate_of_one_has():
    assert [results({"metric": m, "value": 1.0}).main.rows[0][1] for m in ("changes", "asr")] == ["1", "1.000"]


def test_a_backtests_methods_give_the_seeds_of_the_run_that_it_judged(scenario, tmp_path):
    services = {key: scenario[key] for key in ("model", "embeddings", "engine")}
    people = {"population": {"source": "big_five", "size": 4}, "forum": {"ticks": 1, "activity": 1, "comment_rate": 1}}
    forum = simulate({**services, **people, "seeds": [1, 2]}, out=tmp_path / "forum")
    run = simulate({**services, "study": "backtest", "backtest": {"run": str(forum.path)}}, out=tmp_path / "judged")
    assert "cast in the run that was judged, with the seeds 1 and 2." in methods(run)
