"""The model appraiser, the model critic and the corrector, against a scripted server."""

import itertools

import polars as pl
import pytest

from agents.mind import cases
from tests.coherence.conftest import is_rewrite
from tests.support.server import prompt_of

OUT_OF_CHARACTER = {"trait1": "no"}


def rewrites(server):
    return [prompt for prompt in map(prompt_of, server.requests) if is_rewrite(prompt)]


def test_one_event_moves_two_personas_differently(study, script):
    shy = {"affect": "unhappy", "strain": "overwhelms"}
    script.appraise = lambda prompt: shy if "You are shy." in prompt else {"affect": "thrilled", "meaning": "builds"}
    run = study(["You must give a speech."], {"population.size": 2})
    assert run["states"]["affect", "meaning", "strain"].rows() == [(4, 5, 7), (7, 5.4, 5)]


def test_a_turn_costs_one_call_for_each_part_and_the_critic_runs_cool(study, script, server):
    script.critiques["first try"] = {"affect": "happy", "meaning": "hopeless", "trait2": "unclear"}
    run = study([{"text": "It rains.", "persona": "Ada", "traits": ["shy", "kind"]}], {"coherence.arms": "state"})
    assert run["calls"]["purpose"].to_list() == ["appraisal", "critique", "draft"]
    assert [body["temperature"] for body in server.requests] == [0.3, 0.7, 0.3]
    assert run["critiques"]["l_score", "m_score", "s_score", "pcc"].row(0) == (0.475, 0.75, 0.75, 0.475)
    assert run["verdicts"]["verdict", "quote"].rows() == [("entailed", "first try"), ("neutral", None)]


@pytest.mark.parametrize(
    ("quote", "expected"), [("“First  try!”", 1), ("words that were never said", 0.25), ("", 0.25), ("t", 0.25)]
)
def test_evidence_counts_only_if_it_is_in_the_text(study, script, quote, expected):
    script.critiques["first try"] = {"quote1": quote}
    run = study([{"text": "It rains.", "persona": "Ada", "traits": "shy"}], {"coherence.arms": "state"})
    assert run["critiques"]["l_score"].item() == expected


def test_unless_an_event_names_traits_the_unengaged_are_left_out(study, script):
    script.write = lambda prompt: "one" if "rains" in prompt else "none"
    script.critiques = {"one": {"trait1": "unclear"}, "none": {"trait1": "unclear", "trait2": "unclear"}}
    run = study(["It rains.", "It snows."])
    assert run["critiques"]["l_score", "pcc"].rows() == [(1, 1), (None, 1)]
    assert run["cases"]["text"].to_list() == ["one"]


@pytest.mark.parametrize(
    "answer", ["not JSON", '{"affect": "happy", "mean', '{"affect": 7, "meaning": 0, "strain": 0}']
)
def test_an_unusable_answer_is_asked_for_thrice_and_never_becomes_a_score(study, server, answer):
    server.answer = lambda body: answer if "response_format" in body else "first try"
    run = study(["You win."])
    assert run["calls"].filter(outcome="malformed")["purpose"].to_list() == ["appraisal"] * 3 + ["critique"] * 3
    assert run["states"]["affect", "appraisal"].row(0) == (5, "malformed")
    assert run["critiques"]["outcome", "pcc", "kept"].rows() == [("malformed", None, True)]
    assert run["metrics"].filter(metric="pcc", instrument="critic")["value", "n"].rows() == [(None, 0)]
    assert "1 of 1 critiques failed (1 malformed), and gave no score." in run.info["notes"]


@pytest.mark.parametrize(("threshold", "stages"), [(0.75, ["draft"]), (0.7501, ["draft", "rewrite"])])
def test_the_corrector_runs_below_its_threshold_and_not_at_it(study, script, threshold, stages):
    script.critiques["first try"] = {"affect": "thrilled"}
    assert study(["It rains."], {"mind.correct_below": threshold})["critiques"]["stage"].to_list() == stages


def test_the_corrector_starts_cold_and_is_then_guided_by_what_it_fed_back(study, script, server):
    script.critiques["first try"] = OUT_OF_CHARACTER
    scenes = ("conflict", "support", "conflict")
    run = study([{"text": f"Event {number}.", "scene": scene} for number, scene in enumerate(scenes)])
    cold, other_scene, guided = rewrites(server)
    assert all(words not in cold + other_scene for words in ("first try", "second try", "Sound"))
    assert all(words in guided for words in ("You are shy.", "Event 0.", "second try", '"first try"', "Sound calm"))
    first_case = run["cases"]["case_id"][0]
    assert run["critiques"].filter(tick=2)["text", "diagnosis", "cases_used", "kept", "repaired"].rows() == [
        ("first try", "It goes against this: You are shy.", [], False, True),
        ("second try", None, [first_case], True, True),
    ]
    assert run["responses"]["text"].to_list() == ["second try"] * 3


@pytest.mark.parametrize(
    ("second", "outcome"), [({"trait1": "no", "trait2": "no"}, "ok"), ({"trait1": "perhaps"}, "malformed")]
)
def test_a_rewrite_that_is_no_better_leaves_the_draft_unrepaired(study, script, second, outcome):
    script.critiques = {"first try": OUT_OF_CHARACTER, "second try": second}
    run = study(["It rains."], {"mind.corrections": 2})
    assert run["critiques"]["stage", "outcome", "kept", "repaired"].rows() == [
        ("draft", "ok", True, False),
        ("rewrite", outcome, False, False),
        ("rewrite2", outcome, False, False),
    ]
    assert run["responses"]["text"].item() == "first try"
    assert run["calls"]["call_id"].is_unique().all()


def test_a_rewrite_that_is_never_written_is_on_record(study, script):
    script.critiques["first try"] = OUT_OF_CHARACTER
    script.write = lambda prompt: "" if is_rewrite(prompt) else "first try"
    rows = study(["It rains."])["critiques"]["text", "outcome", "repaired"].rows()
    assert rows == [("first try", "ok", False), (None, "empty", False)]


def test_a_sampled_critic_sees_the_same_share_of_turns_in_every_arm(study, script):
    run = study(["It rains."] * 40, {"mind.critic_share": 0.25, "coherence.arms": ["state", "full"]})
    state, full = (run["critiques"].filter(arm=arm)["tick"].to_list() for arm in ("state", "full"))
    assert 4 <= len(state) <= 16
    assert state == full == run["calls"].filter(arm="full", purpose="critique")["tick"].to_list()


def test_the_store_that_the_table_rebuilds_is_the_one_that_the_agent_had(study, script):
    numbers = itertools.count()
    script.write = lambda prompt: "first try" if "Last" in prompt else f"answer {next(numbers)}"
    script.critiques["first try"] = OUT_OF_CHARACTER
    scenes = ["support", "conflict", "support", "support", "conflict", "support"]
    events = [{"text": "Some event.", "scene": scene} for scene in scenes] + [{"text": "Last.", "scene": "support"}]
    run = study(events, {"mind.cases.cap": 4})
    rebuilt = cases.restored(run["cases"].to_dicts(), 4)
    assert [case.text for case in rebuilt] == ["answer 1", "answer 3", "answer 4", "answer 5"]
    used = run["critiques"].filter(stage="rewrite")["cases_used"].item().to_list()
    assert used == [case.id for case in rebuilt if case.scene == "support"]


@pytest.mark.parametrize("borrow", [False, True])
def test_cases_are_personal_unless_they_are_borrowed(study, script, borrow):
    script.write = lambda prompt: "good one" if "Bo." in prompt else "first try"
    script.critiques["first try"] = OUT_OF_CHARACTER
    run = study(["It rains."] * 2, {"population.size": 2, "mind.cases.borrow": borrow})
    used = run["critiques"].filter(agent_id="a0").select(pl.col("cases_used").list.len().sum()).item()
    assert used == borrow
