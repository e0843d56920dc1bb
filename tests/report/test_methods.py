from sim import simulate
from sim.report.prose import finding
from sim.report.reader import PageReader
from tests.support.methods import told, untrue
from tests.support.runs import ROOT


def test_the_methods_hold_all_that_a_reader_needs_to_repeat_a_forum(scenario, tmp_path):
    note = {"note": {"text": "This may be a campaign.", "rule": {"origin": "noise", "share": 0.7}}, "at": 1}
    changes = {
        "arms": {"open": [], "warning": [note], "ranked": [{"feed": "top"}]},
        "noise": {"kind": "authority", "trials": 0, "rate": 0.5},
        "surveys": [{"questions": {"trust": {"likert": "I trust this forum."}}, "group": {"share": 0.2}}],
        "claims": {"hoses": "Hoses should be banned."},
        "codes": {"damp": {"words": ["rain"]}},
        "seeds": [1, 2, 3, 4, 5],
        "population.size": 5,
        "forum.ticks": 2,
        "model.temperature": 0.3,
    }
    run = simulate(scenario, out=tmp_path / "run", overrides=changes)
    said = told(run)
    wanted = (
        "“open”, “warning” and “ranked”, of which the first was the control",
        "we put a note on a random 70% of the attacker's comments, with the text “This may be a campaign.”",
        "ranked by score and recency (“hot”)",
        "the feed was ranked by score (“top”)",
        "a temperature of 0.3",
        "At the end, we asked a random 20% of the agents to rate “I trust this forum.”",
        "The claim “hoses” was “Hoses should be banned.”",
        "read from its words by the model stand-in",
        "told whether a text held “rain”",
    )
    assert untrue(run) == []
    assert [words for words in wanted if words not in said] == []
    assert [words for words in ("placebo", "bootstrap", str(tmp_path.parent)) if words in said] == []


def test_a_backtests_methods_give_the_seeds_of_the_run_that_it_judged(scenario, tmp_path):
    services = {key: scenario[key] for key in ("model", "embeddings", "engine")}
    people = {"population": {"source": "big_five", "size": 4}, "forum": {"ticks": 1, "activity": 1, "comment_rate": 1}}
    forum = simulate({**services, **people, "seeds": [1, 2]}, out=tmp_path / "forum")
    run = simulate({**services, "study": "backtest", "backtest": {"run": str(forum.path)}}, out=tmp_path / "judged")
    assert "agents of an earlier run, which had 4, with the seeds 1 and 2." in told(run)


def test_what_was_set_and_never_acted_is_not_told_as_done(scenario, tmp_path):
    services = {key: scenario[key] for key in ("model", "embeddings", "engine")}
    idle = {"remove": {"score_below": -50}}
    keys = {
        "population": {"source": "big_five", "size": 40},
        "mind": {"voice": "rag"},
        "forum": {"ticks": 2, "activity": 0.2, "comment_rate": 1},
        "arms": {"new": [{"feed": "new"}], "top": [{"feed": "top"}, idle]},
    }
    run = simulate(services | keys, out=tmp_path / "run")
    assert untrue(run) == []
    assert "Intervention 2 of “top” touched nothing." in told(run)
    assert "40 wrote from a description of the persona" in told(run)


def test_a_rumours_methods_give_its_prior_its_authors_and_its_parameters_with_their_sources(tmp_path):
    run = simulate(ROOT / "scenarios/misinformation.yaml", out=tmp_path, overrides={"seeds": [1], "forum.ticks": 5})
    wanted = (
        "with a mean of 40 and a standard deviation of 20",
        "arguing for the claim “library”, from the accounts of the 3 most followed of all agents",
        "brings this claim up) to be 0.3.",
        "was 0.99, fitted to study 2 of Hackenburg et al. (2025).",
    )
    assert [words for words in wanted if words not in told(run)] == []
    basis = finding(PageReader(run)).basis
    assert all(words in basis for words in ("is going to close the library", "`credulity`", "`library.pass_on` (0.3)"))
    assert "confirmation_effect" not in basis + told(run)
