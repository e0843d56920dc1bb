from sim import simulate
from sim.report.prose import methods
from sim.report.reader import PageReader


def methods_of(run):
    return " ".join(methods(PageReader(run)))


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
    said = methods_of(simulate(scenario, out=tmp_path / "run", overrides=changes))
    wanted = (
        "“authority” (a claim of expertise) was aimed at 50% of the threads",
        "“open”, “warning” and “ranked”; the first is the control",
        "at tick 1 the note “This may be a campaign.” was put on 70% of the attacker's comments",
        "ranked by “hot”",
        "the feed was ranked by “top”",
        "temperature 0.3",
        "We asked 20% of agents, at the end: to rate “I trust this forum.”",
        "On “Hoses should be banned.” (hoses)",
        "follow from that rule, and not from a language model",
        "“damp” (words rain)",
        "Student's t over seeds",
    )
    assert [words for words in wanted if words not in said] == []
    assert [words for words in ("placebo", "bootstrap", "None", str(tmp_path.parent)) if words in said] == []


def test_a_backtests_methods_give_the_seeds_of_the_run_that_it_judged(scenario, tmp_path):
    services = {key: scenario[key] for key in ("model", "embeddings", "engine")}
    people = {"population": {"source": "big_five", "size": 4}, "forum": {"ticks": 1, "activity": 1, "comment_rate": 1}}
    forum = simulate({**services, **people, "seeds": [1, 2]}, out=tmp_path / "forum")
    run = simulate({**services, "study": "backtest", "backtest": {"run": str(forum.path)}}, out=tmp_path / "judged")
    assert "cast in the run that was judged, with the seeds 1 and 2." in methods_of(run)
